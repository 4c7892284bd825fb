"""The events of stored transcripts."""

from collections.abc import Iterable, Iterator
from zlib import crc32

from _fastcore import jsonl
from openclaw import limits
from openclaw.store.chunks import Chunk, Stream, decompress, reblock, seal
from openclaw.store.sql.db import LOW, SPAN, Db

# The last row of a table that starts at or before the event ?2.
_START = "SELECT max(id) FROM {} WHERE id BETWEEN ?1 << 32 AND (?1 << 32) + ?2"
_TAILS_FROM = f"""SELECT id & {LOW}, lines FROM tails WHERE id
    BETWEEN coalesce(({_START.format("tails")}), ?1 << 32) AND (?1 << 32) + {LOW} ORDER BY id"""
_CHUNKS_FROM = f"""SELECT id & {LOW}, frame FROM chunks WHERE (id & {LOW}) + events > ?2
    AND id BETWEEN ({_START.format("chunks")}) AND (?1 << 32) + {LOW} ORDER BY id"""
_BEFORE = f"""SELECT id & {LOW}, {{}} FROM {{}}
    WHERE id BETWEEN ?1 << 32 AND (?1 << 32) + ?2 - 1 ORDER BY id DESC"""
_LAST_TAIL_BEFORE = _BEFORE.format("lines", "tails") + " LIMIT 1"
_LAST_CHUNK_BEFORE = _BEFORE.format("frame", "chunks") + " LIMIT 1"


def id_hash(session_id: str) -> int:
    return crc32(session_id.encode()) - (1 << 31)


class StoredEvents(Stream):
    """The events of a stored transcript: compressed chunks, then the uncompressed tail."""

    __slots__ = ("_count", "_db", "_ref", "tail_bytes")

    def __init__(self, db: Db, ref: int, count: int, tail_bytes: int) -> None:
        self._db, self._ref, self._count, self.tail_bytes = db, ref, count, tail_bytes

    def count(self) -> int:
        return self._count

    def messages(self) -> int:
        query = "SELECT messages FROM transcripts WHERE id = ?"
        return int(self._db.execute(query, (self._ref,)).get)

    def _tail(self) -> list[bytes]:
        return read_tail(self._db, self._ref)

    def chunks(self) -> Iterator[Chunk]:
        yield from _read_chunks(self._db, "chunks", self._ref)
        if self.tail_bytes:
            yield from map(seal, reblock(self._tail()))

    def blocks(self) -> Iterator[bytes]:
        for chunk in _read_chunks(self._db, "chunks", self._ref):
            yield decompress(chunk.frame)
        if self.tail_bytes:
            yield b"".join(self._tail())

    def blocks_backwards(self) -> Iterator[bytes]:
        if self.tail_bytes:
            yield b"".join(self._tail())
        for chunk in _read_chunks(self._db, "chunks", self._ref, "DESC"):
            yield decompress(chunk.frame)

    def lines_from(self, position: int) -> Iterator[bytes]:
        where = self._ref, position
        for first, frame in self._db.peek(_CHUNKS_FROM, where):
            yield from jsonl.split(decompress(frame))[max(0, position - first) :]
        for first, block in self._db.execute(_TAILS_FROM, where) if self.tail_bytes else ():
            yield from jsonl.split(block)[max(0, position - first) :]

    def line(self, position: int) -> bytes:
        where, line = (self._ref, position + 1), None
        if self.tail_bytes and (found := self._db.execute(_LAST_TAIL_BEFORE, where).get):
            line = jsonl.line_at(found[1], position - found[0])
        elif found := self._db.execute(_LAST_CHUNK_BEFORE, where).get:
            line = jsonl.line_at(decompress(found[1]), position - found[0])
        return line or super().line(position)

    def lines_before(self, position: int) -> Iterator[bytes]:
        where = self._ref, min(position, self._count)
        for first, block in self._db.execute(_BEFORE.format("lines", "tails"), where):
            yield from reversed(jsonl.split(block)[: position - first])
        for first, frame in self._db.peek(_BEFORE.format("frame", "chunks"), where):
            yield from reversed(jsonl.split(decompress(frame))[: position - first])


class StoredTrajectory(Stream):
    __slots__ = ("_db", "_ref")

    def __init__(self, db: Db, ref: int) -> None:
        self._db, self._ref = db, ref

    def chunks(self) -> Iterator[Chunk]:
        return _read_chunks(self._db, "trajectories", self._ref)

    def blocks_backwards(self) -> Iterator[bytes]:
        for chunk in _read_chunks(self._db, "trajectories", self._ref, "DESC"):
            yield decompress(chunk.frame)


def _read_chunks(db: Db, table: str, ref: int, order: str = "") -> Iterator[Chunk]:
    query = f"SELECT frame, events, messages, size FROM {table} WHERE {SPAN} ORDER BY id {order}"
    for row in db.peek(query, (ref,)):
        yield Chunk(*row)


def read_tail(db: Db, ref: int) -> list[bytes]:
    query = f"SELECT lines FROM tails WHERE {SPAN} ORDER BY id"
    return [lines for (lines,) in db.execute(query, (ref,))]


class ChunkWriter:
    """Collects the chunks of many transcripts into few statements, in bounded memory."""

    def __init__(self, db: Db, table: str) -> None:
        self._db, self._table = db, table
        self._rows: list[tuple[int, int, int, int, bytes]] = []
        self._bytes = 0
        self.size = 0  # the bytes written so far, before compression

    def write(self, ref: int, chunks: Iterable[Chunk], first: int = 0) -> tuple[int, int, int]:
        """Return the number of events, messages and compressed bytes written."""
        events = messages = stored = 0
        for chunk in chunks:
            row_id = ref << 32 | first + events
            self._rows.append((row_id, chunk.events, chunk.messages, chunk.size, chunk.frame))
            events += chunk.events
            messages += chunk.messages
            self.size += chunk.size
            stored += len(chunk.frame)
            self._bytes += len(chunk.frame)
            if self._bytes > limits.BATCH_BYTES_MAX:
                self.flush()
        return events, messages, stored

    def flush(self) -> None:
        into = f"{self._table} (id, events, messages, size, frame)"
        self._db.executemany(f"INSERT INTO {into} VALUES (?, ?, ?, ?, ?)", self._rows)
        self._rows, self._bytes = [], 0
