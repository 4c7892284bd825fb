"""Streams of the event lines that Node wrote, checked and salvaged as they are read."""

import io
import mmap
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from _fastcore import jsonl
from openclaw import limits
from openclaw.migrate.findings import Findings
from openclaw.migrate.salvage import Salvage
from openclaw.migrate.source import Advance
from openclaw.store.chunks import Chunk, Stream, compress, zstd

UTF16_MARKS = (BOM_UTF16_LE, BOM_UTF16_BE)


class SalvagedStream(Stream):
    def __init__(
        self, read: Callable[[], Iterable[bytes]], findings: Findings, name: str, key: str | None
    ) -> None:
        self._read = read
        self._report = findings, name, key
        self._count: int | None = None

    def chunks(self) -> Iterator[Chunk]:
        for block, events, messages in self._clean_blocks():
            yield Chunk(compress(block), events, messages, len(block))

    def blocks(self) -> Iterator[bytes]:
        return (block for block, _, _ in self._clean_blocks())

    def _clean_blocks(self) -> Iterator[tuple[bytes, int, int]]:
        salvage, count = Salvage(), 0
        for block, events, messages in salvage.clean(self._raw_blocks()):
            count += events
            yield block, events, messages
        self._count = count
        salvage.report(*self._report)

    def count(self) -> int:
        return super().count() if self._count is None else self._count

    def _raw_blocks(self) -> Iterator[bytes]:
        findings, name, key = self._report
        try:
            yield from self._read()
        except (zstd.ZstdError, EOFError) as error:
            problem = f"{name}: the rest cannot be decompressed ({error})"
            findings.add("transcript_malformed", problem, key)
        except OSError as error:
            problem = f"{name} cannot be read ({error.strerror}): mend that and import again"
            findings.add("transcript_unreadable", problem, key)


class FileStream(SalvagedStream):
    def __init__(
        self, path: str, findings: Findings, key: str | None, advance: Advance | None = None
    ) -> None:
        super().__init__(lambda: file_blocks(path, advance), findings, path.rpartition("/")[2], key)
        self.path = path

    def blocks_backwards(self) -> Iterator[bytes]:
        with open(self.path, "rb") as file:
            head = file.read(2)
            if not head or head in UTF16_MARKS or self.path.endswith(".zst"):
                yield from super().blocks_backwards()
                return
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                stop = len(data)
                while stop:
                    start = jsonl.block_start(data, stop, limits.CHUNK_BYTES_MAX)
                    yield from (block for block, _, _ in Salvage().clean([data[start:stop]]))
                    data.madvise(mmap.MADV_DONTNEED)
                    stop = start


def file_blocks(path: str, advance: Advance | None = None) -> Iterator[bytes]:
    with open(path, "rb") as file:
        if path.endswith(".zst"):
            yield from compressed_blocks(file)
        elif file.peek(2)[:2] in UTF16_MARKS:
            with io.TextIOWrapper(file, "utf-16", "replace", newline="") as text:
                while piece := text.read(limits.CHUNK_BYTES_MAX):
                    yield (piece + text.readline(limits.EVENT_BYTES_MAX)).encode()
        else:
            while block := file.read(limits.CHUNK_BYTES_MAX):
                if not block.endswith(b"\n"):
                    block += file.readline(limits.EVENT_BYTES_MAX)
                yield block
                if advance:
                    advance(len(block))


def compressed_blocks(file: IO[bytes]) -> Iterator[bytes]:
    # Reading by line lets the caller get every line before the damage, and then the error.
    with zstd.open(file) as lines:
        pending = bytearray()
        try:
            while line := lines.readline(limits.EVENT_BYTES_MAX):
                pending += line
                if len(pending) >= limits.CHUNK_BYTES_MAX:
                    yield bytes(pending)
                    pending.clear()
        except (zstd.ZstdError, EOFError):
            yield bytes(pending)
            raise
        yield bytes(pending)
