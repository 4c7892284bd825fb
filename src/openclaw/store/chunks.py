"""Streams of event lines, and the zstd chunks in which stores and packs keep them."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice

import zstandard
from msgspec import Struct

from _fastcore import jsonl
from openclaw import limits
from openclaw.errors import CorruptStoreError
from openclaw.sessions.events import count_events
from openclaw.sessions.jsontext import UNREADABLE

# Files and streams are read with this module, since `zstandard` does not notice a cut in them.
if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

_FRAME_BYTES_MAX = 4 * limits.EVENT_BYTES_MAX


class _Contexts(threading.local):
    """Making a context costs more than a short frame does, and only `zstandard` can reuse one."""

    @cached_property
    def compressor(self) -> zstandard.ZstdCompressor:
        return zstandard.ZstdCompressor(level=1, write_checksum=True)

    @cached_property
    def decompressor(self) -> zstandard.ZstdDecompressor:
        return zstandard.ZstdDecompressor()


_contexts = _Contexts()


def compress(data: bytes) -> bytes:
    """Compress into one zstd frame with its size and a checksum."""
    return _contexts.compressor.compress(data)


def decompress(frame: bytes) -> bytes:
    try:
        if zstandard.frame_content_size(frame) > _FRAME_BYTES_MAX:
            raise zstandard.ZstdError("a frame states an impossible size")
        return _contexts.decompressor.decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError as error:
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
    __slots__ = ("_bytes", "_chunks", "_count")

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self._chunks, self._count, self._bytes = chunks, 0, 0
        for chunk in chunks:
            self._count += chunk.events
            self._bytes += len(chunk.frame)

    def chunks(self) -> Sequence[Chunk]:
        return self._chunks

    def count(self) -> int:
        return self._count

    def held_bytes(self) -> int:
        return self._bytes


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
