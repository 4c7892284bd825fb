"""Reads a large legacy store on all cores: each worker takes parts of `sessions.json`.

It stops at the first thing that is not a sound entry, and the usual reader goes on from there.
"""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import pairwise

import msgspec
from msgspec import Struct

from _fastcore.keys import normalize
from openclaw import forking, limits
from openclaw.migrate.entries import to_session
from openclaw.migrate.findings import Findings, Issue
from openclaw.migrate.legacy.index import IndexReader
from openclaw.migrate.legacy.transcripts import TranscriptReader
from openclaw.migrate.line_streams import FileStream
from openclaw.store.chunks import EMPTY, Chunk, Sealed, Stream
from openclaw.store.entries import Bulky, StoredEntry
from openclaw.store.types import Session, Transcript

WORTHWHILE_BYTES = 4 * limits.MIB  # of the index and the transcripts together
_PART_BYTES_MAX = 256 * limits.KIB  # of the index
_PARTS_MIN = 64

_SentStream = list[Chunk] | bytes  # the chunks, or the path of a file that is too large to send


class _SentSession(Struct, array_like=True, gc=False):
    written_key: str
    key: str
    updated_at: int
    flags: int
    narrow: bytes
    bulky: list[Bulky]
    session_id: str
    events: _SentStream
    trajectory: _SentStream
    used: list[str]  # the names of its files


class _SentPart(Struct, array_like=True):
    start: int
    stop: int
    sessions: list[_SentSession] = []
    issues: list[Issue] = []
    linked: list[str] = []
    file_bytes: int = 0


_SENT_PART = msgspec.msgpack.Decoder(_SentPart)


class ReadAhead:
    def __init__(self, index: IndexReader, transcripts: TranscriptReader, now: int) -> None:
        self._index, self._transcripts, self._now = index, transcripts, now

    def sessions(self) -> Iterator[tuple[str, Session]]:
        """Each key as it is written, and its session with the current transcript."""
        index, transcripts = self._index, self._transcripts
        assert transcripts.advance
        starts = index.likely_starts(min(_PART_BYTES_MAX, index.size // _PARTS_MIN + 1))
        parts = list(pairwise([*starts, index.size]))
        with suppress(forking.WorkerError), closing(forking.in_workers(self._read, parts)) as sent:
            for message in map(_SENT_PART.decode, sent):
                if not index.skip_entries(message.start, message.stop):
                    return
                for issue in message.issues:
                    transcripts.findings.add(issue.code, issue.message, issue.session_key)
                transcripts.linked += message.linked
                transcripts.advance(message.stop - message.start + message.file_bytes)
                yield from ((each.written_key, self._received(each)) for each in message.sessions)

    def _received(self, sent: _SentSession) -> Session:
        self._transcripts.used += sent.used
        events = self._stream(sent.events, sent.key) if sent.events else EMPTY
        trajectory = self._stream(sent.trajectory, sent.key) if sent.trajectory else EMPTY
        entry, current = (
            StoredEntry(sent.narrow, sent.bulky),
            Transcript(sent.session_id, events, trajectory),
        )
        return Session(sent.key, sent.updated_at, sent.flags, entry, current)

    def _stream(self, sent: _SentStream, key: str) -> Stream:
        if isinstance(sent, list):
            return Sealed(sent)
        transcripts = self._transcripts
        return FileStream(os.fsdecode(sent), transcripts.findings, key, transcripts.advance)

    # What follows runs in a worker, which has its own copy of every object.

    def _read(self, part: tuple[int, int]) -> Iterator[bytes]:
        transcripts, message = self._transcripts, self._new_message(part[0])
        for found in self._index.sound_entries(*part):
            key = normalize(found.key)
            session = to_session(key, found.stored, found.entry, self._now, transcripts.findings)
            transcripts.used = []
            transcripts.attach_current(session, found.entry)
            entry, current = session.entry, session.current
            row = found.key, key, session.updated_at, session.flags, entry.narrow, list(entry.bulky)
            streams = _sendable(current.events), _sendable(current.trajectory)
            message.sessions.append(
                _SentSession(*row, current.session_id, *streams, transcripts.used)
            )
            message.stop = found.stop
            if message.file_bytes > limits.BATCH_BYTES_MAX:
                yield self._encoded(message)
                message = self._new_message(found.stop)
        if message.sessions:
            yield self._encoded(message)

    def _new_message(self, start: int) -> _SentPart:
        message, transcripts = _SentPart(start, start), self._transcripts

        def advance(count: int) -> None:
            message.file_bytes += count

        transcripts.findings, transcripts.advance = Findings(), advance
        transcripts.linked = message.linked
        return message

    def _encoded(self, message: _SentPart) -> bytes:
        findings = self._transcripts.findings
        message.issues = findings.issues + findings.notices
        return msgspec.msgpack.encode(message)


def _sendable(stream: Stream) -> _SentStream:
    return os.fsencode(stream.path) if isinstance(stream, FileStream) else list(stream.chunks())
