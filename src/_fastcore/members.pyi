from collections.abc import Callable

from _typeshed import ReadableBuffer

def is_deeper(data: ReadableBuffer, limit: int) -> bool:
    """Whether more than `limit` objects and arrays are open at any place."""

def has_deeper_line(data: ReadableBuffer, limit: int) -> bool:
    """Whether `is_deeper` is true of any line."""

def value_end(data: ReadableBuffer, start: int, stop: int) -> int:
    """Where the value at `start` ends, or -1 if it does not by `stop`."""

def member_at(data: ReadableBuffer, start: int, stop: int) -> tuple[int, int, int, int] | None:
    """The start and end of the next member's quoted name, then of its value.

    White space and one comma may come first.
    """

def minify(data: ReadableBuffer) -> bytes:
    """The text without the white space between its tokens."""

def has_any(data: bytes, names: tuple[bytes, ...]) -> bool:
    """Whether an object has a member of one of these names."""

def take(
    data: ReadableBuffer, wanted: Callable[[bytes], bool] | tuple[bytes, ...], size_min: int = 0
) -> tuple[bytes, list[bytes]]:
    """Take from an object the members of `size_min` bytes or more whose names are `wanted`.

    Gives the rest of the object, minified, and each member taken as `"name": value`.
    Raises ValueError if the text is not shaped like an object.
    """
