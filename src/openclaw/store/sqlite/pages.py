"""Reads rows straight from a database's pages, where a bad page stops SQLite from reaching them.

Our databases use auto-vacuum, so their pointer map names the parent of every page. That finds the
pages below a bad one. The format is described at https://sqlite.org/fileformat.html.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import apsw

PAGE_BYTES = 4096
LOCK_PAGE = (1 << 30) // PAGE_BYTES + 1
_MAPPED_PAGES = PAGE_BYTES // 5  # by each page of the pointer map
_IS_CHILD = 5
_INDEX_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 10, 13
_LOCAL_BYTES_MIN = (PAGE_BYTES - 12) * 32 // 255 - 23
_TABLE_LOCAL_BYTES_MAX = PAGE_BYTES - 35
_INDEX_LOCAL_BYTES_MAX = (PAGE_BYTES - 12) * 64 // 255 - 23
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}

Record = tuple[int | None, list[Any]]  # the rowid, if the tree has rowids, and the values


def has_usual_layout(db: apsw.Connection) -> bool:
    """False if someone has written the database anew with settings of their own."""
    layout = db.pragma("page_size"), db.reserve_bytes(), db.pragma("journal_mode")
    return layout == (PAGE_BYTES, 0, "wal") and bool(db.pragma("auto_vacuum"))


def map_page_of(number: int) -> int:
    """The page of the pointer map that describes a page, or that this page is."""
    start = (number - 2) // (_MAPPED_PAGES + 1) * (_MAPPED_PAGES + 1) + 2
    return start + (start == LOCK_PAGE)


class Pages:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._size = os.fstat(descriptor).st_size

    def _read(self, number: int) -> bytes:
        with suppress(OSError):
            return os.pread(self._descriptor, PAGE_BYTES, (number - 1) * PAGE_BYTES)
        return b""

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {}
        for start in range(2, self._size // PAGE_BYTES + 1, _MAPPED_PAGES + 1):
            number = map_page_of(start)
            entries = self._read(number).ljust(PAGE_BYTES, b"\0")[: 5 * _MAPPED_PAGES]
            for page, (kind, parent) in enumerate(struct.iter_unpack(">BI", entries), number + 1):
                if kind == _IS_CHILD:
                    children.setdefault(parent, []).append(page)
        return children

    def records(self, root: int) -> Iterator[Record]:
        """The readable records of the tree with this root page, in no particular order."""
        pending = [root]
        while pending:
            number = pending.pop()
            pending += self._children.pop(number, ())
            page = self._read(number)
            if len(page) < PAGE_BYTES or page[0] not in (_INDEX_INTERIOR, _INDEX_LEAF, _TABLE_LEAF):
                continue
            start = 12 if page[0] == _INDEX_INTERIOR else 8
            for at in range(start, min(PAGE_BYTES, start + 2 * int.from_bytes(page[3:5])), 2):
                with suppress(IndexError, KeyError, ValueError):
                    yield self._cell(page, int.from_bytes(page[at : at + 2]))

    def _cell(self, page: bytes, at: int) -> Record:
        size, at = _varint(page, at + 4 if page[0] == _INDEX_INTERIOR else at)
        rowid, most = None, _INDEX_LOCAL_BYTES_MAX
        if page[0] == _TABLE_LEAF:
            (rowid, at), most = _varint(page, at), _TABLE_LOCAL_BYTES_MAX
        if size > self._size:
            raise ValueError("a record is larger than its file")
        local = size
        if size > most:
            local = _LOCAL_BYTES_MIN + (size - _LOCAL_BYTES_MIN) % (PAGE_BYTES - 4)
            local = local if local <= most else _LOCAL_BYTES_MIN
        payload, link = bytearray(page[at : at + local]), page[at + local : at + local + 4]
        while len(payload) < size:
            if not (overflow := self._read(int.from_bytes(link))):
                raise ValueError("a record is cut short")
            payload += overflow[4:]
            link = overflow[:4]
        return rowid, _values(bytes(payload[:size]))


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    return value << 8 | data[at + 8], at + 9


def _values(record: bytes) -> list[Any]:
    header_end, at = _varint(record, 0)
    values: list[Any] = []
    start = header_end
    while at < header_end:
        kind, at = _varint(record, at)
        if kind in _CONSTANTS:
            values.append(_CONSTANTS[kind])
            continue
        length = (kind - 12) // 2 if kind >= 12 else _INTEGER_BYTES[kind]
        data, start = record[start : start + length], start + length
        if kind < 12:
            values.append(int.from_bytes(data, signed=True))
        else:
            values.append(data.decode() if kind % 2 else data)
    if start != len(record):
        raise ValueError("a record does not match its header")
    return values
