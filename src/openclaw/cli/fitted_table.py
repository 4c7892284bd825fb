"""A table that fits a terminal by leaving out columns, and never cuts a cell."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from unicodedata import combining, east_asian_width

from openclaw.cli.terminal import plain

_MEASURED_ROWS_MAX = 1000
_GAP = "  "
_USUAL_WIDTH = 80


def fitted(
    heads: Sequence[str], rows: Iterable[Sequence[str]], optional: Sequence[str]
) -> Iterator[str]:
    """Empty columns are left out, and then the `optional` ones in their order until the rest fit.

    After a cell that is wider than its column, the row goes on in a new line.
    """
    width = os.get_terminal_size(sys.stdout.fileno()).columns or _USUAL_WIDTH
    cleaned = (list(map(plain, row)) for row in rows)
    measured = list(islice(cleaned, _MEASURED_ROWS_MAX))
    is_all = len(measured) < _MEASURED_ROWS_MAX
    widths = {
        column: max(len(head), _usual_width(cells))
        for column, (head, *cells) in enumerate(zip(heads, *measured, strict=True))
        if any(cells) or not is_all
    }

    def is_too_wide() -> bool:
        return sum(widths.values()) + len(_GAP) * (len(widths) - 1) > width

    for head in optional:
        if is_too_wide():
            widths.pop(heads.index(head), None)
    while is_too_wide() and max(widths.values()):
        widths[max(widths, key=widths.__getitem__)] -= 1
    for row in chain([heads], measured, cleaned):
        yield from _lines([(row[column], size) for column, size in widths.items()], width)


def _usual_width(cells: list[str]) -> int:
    """The widest cell, but for those that are far wider than most."""
    sizes = sorted(filter(None, map(_width, cells))) or [0]
    usual = sizes[(len(sizes) - 1) // 2]
    return max(size for size in sizes if size <= 2 * usual + 16)


def _lines(cells: list[tuple[str, int]], width: int) -> Iterator[str]:
    line, start = "", 0
    for text, size in cells:
        if text:
            at = max(0, min(start, width - _width(text)))
            if line and _width(line) + len(_GAP) > at:
                yield line
                line = ""
            line += " " * (at - _width(line)) + text
        start += size + len(_GAP)
    yield line


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(each) else 1 + (east_asian_width(each) in "WF") for each in text)
