"""A pack: sessions and files in zstd frames, which need no database to be read.

Data frames are copied from the store as they are. After each group of them comes a manifest frame
with two lines a record: where its frames are, then its entry. A skippable frame at the very end
says where the manifests are. docs/storage.md has the details.
"""

import errno
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import BinaryIO
from zlib import crc32

import msgspec
from msgspec import Struct

from _fastcore import flags, jsonl
from openclaw import limits
from openclaw.errors import CorruptStoreError, StoreError
from openclaw.sessions.entry import parse_entry
from openclaw.store.chunks import EMPTY, Chunk, Stream, compress, decompress, zstd
from openclaw.store.entries import Bulky, StoredEntry
from openclaw.store.packs.storage import PackBytes
from openclaw.store.types import PackRecord, Session, Transcript

VERSION = 1
_SKIPPABLE_MAGIC = 0x184D2A50
_BUFFER_BYTES = 256 * limits.KIB
_SHARED_FIELDS_MAX = 4096
_MANIFEST_START = b'{"type":"pack.record",'
_CHECKSUM_FIELD = b',"checksum":'

_Frame = tuple[int, int, int, int, int]  # offset, length, events, messages, size


class _Transcript(Struct, rename="camel", omit_defaults=True, gc=False):
    session_id: str
    events: list[_Frame] = []
    trajectory: list[_Frame] = []
    ended_at: int = 0
    is_archive: bool = False


class _ManifestRecord(Struct, rename="camel", omit_defaults=True, tag="pack.record", gc=False):
    key: str
    reason: str
    removed_at: int
    updated_at: int
    transcripts: list[_Transcript]
    bulky: list[tuple[str, bytes, int, int]] = []  # name, digest, offset, length
    archived: bool = False


class _Trailer(Struct):
    version: int
    records: int = 0
    newest: int = 0
    manifests: list[tuple[int, int, int]] = []  # first record, offset, length
    checksum: int | None = None  # of the bytes before this field; the first packs had none


def _trailer_frame(trailer: bytes) -> bytes:
    length = len(trailer)
    return struct.pack("<II", _SKIPPABLE_MAGIC, length + 4) + trailer + struct.pack("<I", length)


def _parse_trailer(data: bytes) -> _Trailer:
    trailer = msgspec.json.decode(data, type=_Trailer)
    if trailer.checksum not in (None, crc32(data.rpartition(_CHECKSUM_FIELD)[0])):
        raise ValueError("the trailer does not match its checksum")
    return trailer


def is_trailer_frame(frame: bytes) -> bool:
    try:
        _parse_trailer(frame[8:-4])
    except ValueError:
        return False
    return frame == _trailer_frame(frame[8:-4])


class Packed(Struct, gc=False):
    """A session, with why and when it was removed. A packed file has its name as the key."""

    session: Session
    reason: str
    removed_at: int


_ENCODER = msgspec.json.Encoder()
_RECORD = msgspec.json.Decoder(_ManifestRecord)


class PackWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offset = self._checksum = 0
        self._trailer = _Trailer(VERSION)
        self._manifest, self._unwritten = bytearray(), bytearray()
        self._manifest_first = 0
        self._fields: dict[bytes, tuple[str, bytes, int, int]] = {}
        self._write(compress(b'{"type":"pack","version":%d}\n' % VERSION))

    def add(self, packed: Packed) -> None:
        session, trailer = packed.session, self._trailer
        transcripts = list(map(self._write_transcript, session.earlier)) if session.earlier else []
        transcripts.append(self._write_transcript(session.current))
        bulky = list(map(self._write_field, session.entry.bulky)) if session.entry.bulky else []
        removal = session.key, packed.reason, packed.removed_at, session.updated_at
        record = _ManifestRecord(*removal, transcripts, bulky, session.flags & flags.ARCHIVED != 0)
        _ENCODER.encode_into(record, self._manifest, -1)
        self._manifest += b"\n%b\n" % session.entry.narrow
        trailer.records += 1
        trailer.newest = max(trailer.newest, packed.removed_at)
        if len(self._manifest) >= limits.CHUNK_BYTES_MAX:
            self._write_manifest()

    def _write_transcript(self, each: Transcript) -> _Transcript:
        events = [] if each.events is EMPTY else self._write_stream(each.events)
        trajectory = [] if each.trajectory is EMPTY else self._write_stream(each.trajectory)
        return _Transcript(each.session_id, events, trajectory, each.ended_at, each.is_archive)

    def finish(self) -> int:
        """Write the trailer, and return the CRC-32 of the whole pack."""
        self._write_manifest()
        fields = _ENCODER.encode(self._trailer).rpartition(_CHECKSUM_FIELD)[0]
        self._write(_trailer_frame(b"%b%b%d}" % (fields, _CHECKSUM_FIELD, crc32(fields))))
        self._flush()
        return self._checksum

    def _write(self, data: bytes) -> int:
        """Return the offset of the data."""
        offset = self._offset + len(self._unwritten)
        self._unwritten += data
        if len(self._unwritten) >= _BUFFER_BYTES:
            self._flush()
        return offset

    def _flush(self) -> None:
        self._file.write(self._unwritten)
        self._checksum = crc32(self._unwritten, self._checksum)
        self._offset += len(self._unwritten)
        self._unwritten.clear()

    def _write_stream(self, stream: Stream) -> list[_Frame]:
        return [
            (self._write(chunk.frame), len(chunk.frame), chunk.events, chunk.messages, chunk.size)
            for chunk in stream.chunks()
        ]

    def _write_field(self, field: Bulky) -> tuple[str, bytes, int, int]:
        place = self._fields.pop(field.digest, None)
        place = place or (field.name, field.digest, self._write(field.frame), len(field.frame))
        self._fields[field.digest] = place
        if len(self._fields) > _SHARED_FIELDS_MAX:
            self._fields = dict(list(self._fields.items())[_SHARED_FIELDS_MAX // 2 :])
        return place

    def _write_manifest(self) -> None:
        if self._manifest:
            frame = compress(bytes(self._manifest))
            self._trailer.manifests.append((self._manifest_first, self._write(frame), len(frame)))
            self._manifest.clear()
            self._manifest_first = self._trailer.records


def checksum(file: PackBytes) -> int:
    found = 0
    for offset in range(0, file.size, limits.MIB):
        found = crc32(file.read(offset, limits.MIB), found)
    return found


class PackReader:
    def __init__(self, file: PackBytes) -> None:
        self._file = file
        self._manifest: tuple[int, list[bytes]] = (-1, [])
        self.size = file.size
        self.is_cut = False  # If true, only the records listed before the damage can be read.
        try:
            (length,) = struct.unpack("<I", self.read(self.size - 4, 4))
            trailer = _parse_trailer(self.read(self.size - 4 - length, length))
        except (ValueError, CorruptStoreError):
            self.is_cut, trailer = True, self._scan()
        if trailer.version > VERSION:
            raise StoreError(f"{file.name} was written by a newer openclaw: upgrade openclaw")
        self.records, self.newest = trailer.records, trailer.newest
        self._manifests = trailer.manifests

    def _scan(self) -> _Trailer:
        """Find the manifests without the trailer, frame by frame."""
        trailer = _Trailer(VERSION)
        with (
            suppress(ValueError, zstd.ZstdError, CorruptStoreError),
            self._file.whole() as data,
            memoryview(data) as view,
        ):
            offset = group_start = zstd.get_frame_size(view)
            while True:
                with view[offset:] as rest:
                    length = zstd.get_frame_size(rest)
                start = zstd.ZstdDecompressor().decompress(
                    data[offset : offset + length], len(_MANIFEST_START)
                )
                if start == _MANIFEST_START and (count := self._count(group_start, offset, length)):
                    trailer.manifests.append((trailer.records, offset, length))
                    trailer.records += count
                    group_start = offset + length
                offset += length
        return trailer

    def _count(self, group_start: int, offset: int, length: int) -> int:
        """Count a manifest's records. Return 0 for a data frame that only looks like a manifest."""
        try:
            records = list(map(_RECORD.decode, self._lines(offset, length)[::2]))
        except ValueError:
            return 0
        ends = [group_start]
        for record in records:
            ends += (start + size for _, _, start, size in record.bulky)
            for each in record.transcripts:
                ends += (frame[0] + frame[1] for frame in each.events + each.trajectory)
        return len(records) if max(ends) == offset else 0

    def damaged(self) -> CorruptStoreError:
        return CorruptStoreError(
            f"the pack {self._file.name} is cut short or damaged: restore it from a backup, "
            "or run `openclaw doctor --session-sqlite recover` to keep what is intact"
        )

    def read(self, offset: int, length: int) -> bytes:
        if offset < 0 or offset + length > self.size:
            raise self.damaged()
        try:
            return self._file.read(offset, length)
        except OSError as error:
            if error.errno == errno.EIO:  # A bad sector costs only the frames on it.
                raise self.damaged() from None
            raise

    def block(self, offset: int, length: int) -> bytes:
        try:
            return decompress(self.read(offset, length))
        except CorruptStoreError:
            raise self.damaged() from None

    def _lines(self, offset: int, length: int) -> list[bytes]:
        return jsonl.split(self.block(offset, length))

    def index(self, pack: int, start: int = 0) -> Iterator[PackRecord]:
        """The records that the store's pack index should have for this pack."""
        skipped = max(0, bisect_right(self._manifests, start, key=lambda each: each[0]) - 1)
        for first, offset, length in self._manifests[skipped:]:
            records = map(_RECORD.decode, self._lines(offset, length)[::2])
            for position, record in islice(enumerate(records, first), max(0, start - first), None):
                current = record.transcripts[-1]
                yield PackRecord(
                    pack,
                    position,
                    record.key,
                    current.session_id,
                    record.reason,
                    record.removed_at,
                    record.updated_at,
                    record.archived,
                    sum([frame[2] for frame in current.events]),
                )

    def lines_of(self, position: int) -> tuple[bytes, bytes]:
        """A record's line in its manifest, and its entry."""
        if position >= self.records:
            raise self.damaged()
        index = bisect_right(self._manifests, position, key=lambda manifest: manifest[0]) - 1
        first, offset, length = self._manifests[index]
        if self._manifest[0] != index:
            self._manifest = index, self._lines(offset, length)
        line = 2 * (position - first)
        if not 0 <= line < len(self._manifest[1]):
            raise self.damaged()
        return self._manifest[1][line], self._manifest[1][line + 1]

    def get(self, position: int) -> Packed:
        """Read one record. Its streams can be read for as long as the file is open."""
        line, narrow = self.lines_of(position)
        record = _RECORD.decode(line)
        bulky = [Bulky(name, digest, self.read(*place)) for name, digest, *place in record.bulky]
        entry = StoredEntry(narrow, bulky)
        *earlier, current = (
            Transcript(
                each.session_id,
                _PackedStream(self, each.events),
                _PackedStream(self, each.trajectory),
                each.ended_at,
                each.is_archive,
            )
            for each in record.transcripts
        )
        bits = entry.flags(record.key, parse_entry(narrow))
        session = Session(record.key, record.updated_at, bits, entry, current, earlier)
        return Packed(session, record.reason, record.removed_at)


class _PackedStream(Stream):
    __slots__ = ("_frames", "_pack")

    def __init__(self, pack: PackReader, frames: Sequence[_Frame]) -> None:
        self._pack, self._frames = pack, frames

    def count(self) -> int:
        return sum(frame[2] for frame in self._frames)

    def messages(self) -> int:
        return sum(frame[3] for frame in self._frames)

    def chunks(self) -> Iterator[Chunk]:
        for offset, length, events, messages, size in self._frames:
            yield Chunk(self._pack.read(offset, length), events, messages, size)

    def blocks(self) -> Iterator[bytes]:
        return (self._pack.block(frame[0], frame[1]) for frame in self._frames)

    def lines_from(self, position: int) -> Iterator[bytes]:
        for offset, length, events, _, _ in self._frames:
            if position < events:
                yield from jsonl.split(self._pack.block(offset, length))[position:]
            position = max(0, position - events)

    def blocks_backwards(self) -> Iterator[bytes]:
        return (self._pack.block(frame[0], frame[1]) for frame in reversed(self._frames))
