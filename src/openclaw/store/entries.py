"""An entry as it is stored: a narrow part, and bulky fields that many entries have in common."""

from collections.abc import Collection, Sequence

import msgspec
from msgspec import Struct

from _fastcore import flags, members
from openclaw import limits
from openclaw.sessions import jsontext
from openclaw.sessions.entry import LINEAGE_FIELDS, Entry, parse_entry, row_flags
from openclaw.store.chunks import compress, decompress

_READ_FIELDS = frozenset(name.encode() for name in Entry.__struct_encode_fields__)
_LINEAGE_FIELDS = tuple(map(str.encode, LINEAGE_FIELDS))
_PARENT_FIELDS = (b"spawnedBy", b"parentSessionKey")
_ANY_JSON = msgspec.json.Decoder(msgspec.Raw)
_RECENT_MAX = 32


class Bulky(Struct, gc=False):
    name: str
    digest: bytes
    frame: bytes  # the line `{"name":value}`, compressed


class StoredEntry(Struct, gc=False):
    narrow: bytes
    bulky: Sequence[Bulky] = ()

    def whole(self) -> bytes:
        fields = (decompress(field.frame)[1:-2] for field in self.bulky)
        return jsontext.join(self.narrow, b",".join(fields))

    def parents(self) -> Collection[str]:
        return (
            parse_entry(self.narrow).parents if members.has_any(self.narrow, _PARENT_FIELDS) else ()
        )

    def flags(self, key: str, entry: Entry) -> int:
        bits = row_flags(key, entry)
        if members.has_any(self.narrow, _LINEAGE_FIELDS):
            return bits | flags.HAS_LINEAGE
        for field in self.bulky:
            if field.name in LINEAGE_FIELDS:
                return bits | flags.HAS_LINEAGE
        return bits


class EntrySplitter:
    """Splits entries. It caches bulky fields: comparing is far cheaper than hashing and zstd."""

    def __init__(self) -> None:
        self._recent: dict[int, tuple[bytes, Bulky]] = {}

    def split(self, data: bytes | memoryview) -> StoredEntry:
        """This validates the bulky fields. The narrow part is validated when it is parsed."""
        narrow, fields = members.take(data, _is_unread, limits.BULKY_BYTES_MIN)
        jsontext.refuse_if_deep(narrow, limits.STORED_DEPTH_MAX)
        if not narrow.isascii():
            narrow.decode()  # This raises if it is not UTF-8.
        return StoredEntry(narrow, [self._bulky(field) for field in fields])

    def _bulky(self, field: bytes) -> Bulky:
        recent = self._recent.pop(len(field), None)
        if recent is None or recent[0] != field:
            recent = field, _seal(field)
        if len(field) <= limits.MIB:
            self._recent[len(field)] = recent
        if len(self._recent) > _RECENT_MAX:
            del self._recent[next(iter(self._recent))]
        return recent[1]


def _is_unread(name: bytes) -> bool:
    return name not in _READ_FIELDS


def _seal(field: bytes) -> Bulky:
    from hashlib import sha256  # This loads OpenSSL, which `sessions list` does not need.

    line = b"{%b}\n" % members.minify(field)
    jsontext.refuse_if_deep(line, limits.STORED_DEPTH_MAX)
    jsontext.decode(_ANY_JSON, line)
    name = line.decode()[2:].partition('"')[0]
    return Bulky(name, sha256(line).digest()[:16], compress(line))
