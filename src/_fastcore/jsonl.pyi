from typing import final

from _typeshed import ReadableBuffer

def block_end(data: ReadableBuffer, start: int, size: int) -> int:
    """The end of the whole lines from `start` that fit in `size` bytes; one line at least."""

def block_start(data: ReadableBuffer, stop: int, size: int) -> int:
    """The start of the whole lines before `stop` that fit in `size` bytes; one line at least."""

def split(data: ReadableBuffer) -> list[bytes]:
    """The lines that are not empty, without their newlines."""

def line_at(data: bytes, number: int) -> bytes | None:
    """One of the lines that `split` gives, or None if there are too few."""

def count_tidy(data: ReadableBuffer) -> int:
    """How many lines there are, if each is `{...}` and a newline, with no CR; else -1."""

@final
class Seen:
    """A compact set of texts or byte strings that keeps only their hashes."""

    def add(self, item: str | bytes) -> bool:
        """Add an item and say whether it is new."""

    def __contains__(self, item: object, /) -> bool: ...
    def add_lines(self, data: ReadableBuffer) -> list[int]:
        """Add each line of `split(data)`, and give the positions of those that are not new."""
