"""Streams of event lines, and the zstd chunks in which stores and packs keep them."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from msgspec import Struct

from _fastcore import jsonl
from openclaw import limits
from openclaw.errors import CorruptStoreError
from openclaw.sessions.events import count_events
from openclaw.sessions.jsontext import UNREADABLE

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

_local = threading.local()


def compress(data: bytes) -> bytes:
    """Compress into one zstd frame with a checksum."""
    # Each thread reuses a compressor: making one costs more than compressing a short transcript.
    compressor: zstd.ZstdCompressor | None = getattr(_local, "compressor", None)
    if compressor is None:
        parameter = zstd.CompressionParameter
        options: dict[int, int] = {parameter.compression_level: 1, parameter.checksum_flag: 1}
        compressor = _local.compressor = zstd.ZstdCompressor(options=options)
    return compressor.compress(data, zstd.ZstdCompressor.FLUSH_FRAME)


def decompress(frame: bytes) -> bytes:
    try:
        return zstd.decompress(frame)
    except zstd.ZstdError as error:
        raise CorruptStoreError(
            f"stored data is damaged ({error}); `openclaw backup restore` brings back a good copy"
        ) from None


class Chunk(Struct, gc=False):
    frame: bytes  # whole lines, compressed
    events: int
    messages: int
    size: int  # before compression


def seal(block: bytes) -> Chunk:
    try:
        return Chunk(compress(block), *count_events(block), len(block))
    except UNREADABLE:  # Events are validated as they come in, so this one has changed on disk.
        raise CorruptStoreError(
            "a stored event is damaged: `openclaw doctor` names its session"
        ) from None


def reblock(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup runs of whole lines into blocks of a chunk's size."""
    pending: list[bytes] = []
    size = 0
    for block in blocks:
        start = 0
        while start < len(block):
            stop = jsonl.block_end(block, start, limits.CHUNK_BYTES_MAX)
            if pending and size + stop - start > limits.CHUNK_BYTES_MAX:
                yield b"".join(pending)
                pending, size = [], 0
            pending.append(block[start:stop])
            size += stop - start
            start = stop
    if pending:
        yield b"".join(pending)


class Stream:
    """Event lines that can be read any number of times, and need not fit in memory.

    A subclass overrides `chunks` or `blocks`, whichever it can provide without converting.
    """

    __slots__ = ()

    def chunks(self) -> Iterable[Chunk]:
        return map(seal, reblock(self.blocks()))

    def blocks(self) -> Iterable[bytes]:
        """Runs of whole lines, each line ending in a newline."""
        return (decompress(chunk.frame) for chunk in self.chunks())

    def blocks_backwards(self) -> Iterable[bytes]:
        return (decompress(chunk.frame) for chunk in reversed(list(self.chunks())))

    def count(self) -> int:
        return sum(block.count(b"\n") for block in self.blocks())

    def messages(self) -> int:
        return sum(chunk.messages for chunk in self.chunks())

    def held_bytes(self) -> int:
        """The memory that the stream takes up until it is written."""
        return 0

    def lines(self) -> Iterator[bytes]:
        for block in self.blocks():
            yield from jsonl.split(block)

    def lines_backwards(self) -> Iterator[bytes]:
        for block in self.blocks_backwards():
            yield from reversed(jsonl.split(block))

    def lines_from(self, position: int) -> Iterator[bytes]:
        return islice(self.lines(), position, None)

    def lines_before(self, position: int) -> Iterator[bytes]:
        """The lines before a position, last first."""
        return islice(self.lines_backwards(), max(0, self.count() - position), None)

    def line(self, position: int) -> bytes:
        for line in self.lines_from(position):
            return line
        raise CorruptStoreError("a transcript lacks an event: run `openclaw doctor`")


class Sealed(Stream):
    __slots__ = ("_chunks",)

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self._chunks = chunks

    def chunks(self) -> Sequence[Chunk]:
        return self._chunks

    def count(self) -> int:
        return sum([chunk.events for chunk in self._chunks])

    def held_bytes(self) -> int:
        return sum([len(chunk.frame) for chunk in self._chunks])


class Generated(Stream):
    __slots__ = ("_count", "_generate")

    def __init__(self, generate: Callable[[], Iterable[bytes]], count: int) -> None:
        self._generate, self._count = generate, count

    def blocks(self) -> Iterable[bytes]:
        return self._generate()

    def count(self) -> int:
        return self._count


class Continued(Stream):
    """A stream followed by one more block."""

    def __init__(self, stream: Stream, block: bytes) -> None:
        self._stream, self._block = stream, block

    def blocks(self) -> Iterable[bytes]:
        return chain(self._stream.blocks(), [self._block])

    def blocks_backwards(self) -> Iterable[bytes]:
        return chain([self._block], self._stream.blocks_backwards())


EMPTY = Sealed(())
