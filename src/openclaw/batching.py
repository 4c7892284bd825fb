from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from openclaw import limits

T = TypeVar("T")


def batched(items: Iterable[T], size: int = limits.BATCH_ROWS_MAX) -> Iterator[list[T]]:
    source = iter(items)
    while batch := list(islice(source, size)):
        yield batch
