"""What the queries need of a connection. It is shaped like apsw's, which so needs no wrapper."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

LOW = 0xFFFFFFFF  # the part of an id that is the position in a transcript
# The rows of one transcript, given its id as ?1.
SPAN = f"id BETWEEN ?1 << 32 AND (?1 << 32) + {LOW}"
ALL_ROWS = 1 << 62


class Cursor(Protocol):
    def __iter__(self) -> Iterator[Any]: ...
    def fetchall(self) -> list[Any]: ...
    @property
    def get(self) -> Any:
        """None, a value or a tuple, for no row, one of one column, or one of several."""


class Db(Protocol):
    def execute(self, query: str, arguments: Sequence[Any] = (), /) -> Cursor: ...
    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> Cursor:
        """No two of the rows may change the same one of a table."""

    def scan(self, query: str, arguments: Sequence[Any] = (), /) -> Iterator[Any]:
        """Rows in a definite order, fetched no further than they are asked for."""

    def peek(self, query: str, arguments: Sequence[Any] = (), /) -> Iterator[Any]:
        """A scan of which the first rows are mostly enough, and that nobody changes meanwhile."""

    def numbers(self, values: Sequence[int], /) -> Any:
        """The argument of `carray(?)`."""

    def texts(self, values: Iterable[str], /) -> Any:
        """The argument of `json_each(?)`."""
