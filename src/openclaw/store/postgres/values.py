"""Python values in PostgreSQL's binary format, and back."""

import re
import struct
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.pq import Format
from psycopg.types.numeric import Int8BinaryDumper, NumericBinaryLoader


def _escaped(text: str) -> bytes:
    """Escape NUL, which PostgreSQL's `text` cannot hold, in a way that keeps the sort order."""
    return text.encode().replace(b"\1", b"\1\2").replace(b"\0", b"\1\1")


def unescaped(data: Buffer) -> str:
    text = str(data, "utf-8")
    return re.sub("\1(.)", lambda found: chr(ord(found[1]) - 1), text) if "\1" in text else text


# Arrays are encoded here, because psycopg's encoding would cost more than the queries.
class Numbers(bytes):
    pass


class Texts(bytes):
    pass


class Blobs(bytes):
    pass


_OIDS = {name: psycopg.postgres.types[name] for name in ("int8", "text", "bytea")}
_NULL = struct.pack("!i", -1)


def _head(kind: str, length: int) -> bytes:
    return struct.pack("!5i", 1, 1, _OIDS[kind].oid, length, 1)


def numbers(values: Sequence[int]) -> Numbers:
    spaced = [8] * (2 * len(values))
    spaced[1::2] = values
    return Numbers(_head("int8", len(values)) + struct.pack("!" + "iq" * len(values), *spaced))


def _sized(values: Sequence[bytes | None]) -> bytes:
    return b"".join([_NULL if v is None else len(v).to_bytes(4) + v for v in values])


def texts(values: Sequence[str | None]) -> Texts:
    encoded = [None if value is None else _escaped(value) for value in values]
    return Texts(_head("text", len(values)) + _sized(encoded))


def column(values: Sequence[Any]) -> bytes:
    """Encode a column of values as an array. Only a column of texts may contain None."""
    if isinstance(values[0], int):
        return numbers(values)
    if isinstance(values[0], bytes):
        return Blobs(_head("bytea", len(values)) + _sized(values))
    return texts(values)


class _TextDumper(Dumper):
    format, oid = Format.BINARY, _OIDS["text"].oid

    def dump(self, obj: str) -> bytes:
        return _escaped(obj)


class _ArrayDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: bytes) -> bytes:
        return obj


class _TextLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return unescaped(data)


class _SumLoader(Loader):
    """The sum of integers is `numeric`."""

    format = Format.BINARY

    def load(self, data: Buffer) -> int:
        return int(_NUMERIC.load(data))


_NUMERIC = NumericBinaryLoader(0)


def adapters() -> AdaptersMap:
    found = AdaptersMap(psycopg.adapters)
    for kind in (int, bool):
        found.register_dumper(kind, Int8BinaryDumper)
    found.register_dumper(str, _TextDumper)
    for array, name in ((Numbers, "int8"), (Texts, "text"), (Blobs, "bytea")):
        oid = _OIDS[name].array_oid
        found.register_dumper(array, type(array.__name__, (_ArrayDumper,), {"oid": oid}))
    found.register_loader("text", _TextLoader)
    found.register_loader("numeric", _SumLoader)
    return found
