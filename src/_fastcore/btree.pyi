from _typeshed import ReadableBuffer

# Both take a whole page and where its header starts, and raise ValueError if it is malformed.

def stale_ranges(data: ReadableBuffer, header: int) -> list[tuple[int, int]]:
    """The start and stop of each range that no cell uses, and that is not all zeros."""

def overflow_size(data: ReadableBuffer, header: int, first_page: int) -> int:
    """How many bytes a cell keeps in the overflow pages that start at `first_page`."""
