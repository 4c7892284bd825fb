"""What the shared queries need from a connection. It mirrors apsw, so SQLite needs no wrapper."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

LOW = 0xFFFFFFFF  # masks the low half of an id, which is the position in a transcript
# The rows of one transcript, given its id as ?1.
SPAN = f"id BETWEEN ?1 << 32 AND (?1 << 32) + {LOW}"
ALL_ROWS = 1 << 62


class Cursor(Protocol):
    def __iter__(self) -> Iterator[Any]: ...
    def fetchall(self) -> list[Any]: ...
    @property
    def get(self) -> Any:
        """None if there is no row; else the row's only value, or a tuple of its columns."""


class Db(Protocol):
    def execute(self, query: str, arguments: Sequence[Any] = (), /) -> Cursor: ...
    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> Cursor:
        """Run a statement for each row. No two of them may change the same table row."""

    def scan(self, query: str, arguments: Sequence[Any] = (), /) -> Iterator[Any]:
        """Fetch the rows of an ordered query lazily."""

    def peek(self, query: str, arguments: Sequence[Any] = (), /) -> Iterator[Any]:
        """Like `scan`, when the first rows usually suffice. The rows must not change meanwhile."""

    def numbers(self, values: Sequence[int], /) -> Any:
        """The argument of `carray(?)`."""

    def texts(self, values: Iterable[str], /) -> Any:
        """The argument of `json_each(?)`."""
