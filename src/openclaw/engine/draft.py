"""A session as one request sees and changes it, before anything is stored."""

from collections.abc import Iterable
from itertools import repeat, takewhile
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from _fastcore import flags, members
from _fastcore.ids import new_id
from openclaw import clock
from openclaw.engine.run_requests import RunRequest
from openclaw.engine.unpacking import Unpacked
from openclaw.sessions import jsontext, lifecycle
from openclaw.sessions.entry import Entry, Row, parse_entry, row_flags
from openclaw.sessions.events import active_path
from openclaw.store.chunks import EMPTY, Chunk, Continued, Stream
from openclaw.store.types import Head, Update

_TRANSCRIPT_VERSION = 3
_CLOCKS = frozenset({"updatedAt", "lastInteractionAt", "sessionStartedAt"})
_ENCODER = msgspec.json.Encoder()


class _MessageEvent(Struct, tag="message", rename="camel", omit_defaults=True, gc=False):
    id: str
    parent_id: str | None
    timestamp: str
    message: dict[str, Any] | msgspec.Raw
    sender: str = ""


class SessionDraft(Struct, gc=False):
    key: str
    head: Head | None  # None until the session is stored.
    narrow: bytes
    entry: Entry
    flags: int
    now: int
    lines: tuple[bytes, ...] = ()
    messages: int = 0
    leaf: str | None = None
    trajectories: tuple[Chunk, ...] = ()
    waiting: tuple[RunRequest, ...] | None = None  # The inbox, once it has been read.
    ended: "SessionDraft | None" = None  # The generation that a reset in this batch has ended.
    packed: Unpacked | None = None  # Storing the draft first brings this back from its pack.

    @classmethod
    def of(cls, head: Head, now: int) -> "SessionDraft":
        entry = parse_entry(head.entry)
        return cls(head.key, head, head.entry, entry, head.flags, now, leaf=head.leaf)

    @classmethod
    def new(cls, key: str, now: int) -> "SessionDraft":
        narrow = _ENCODER.encode(lifecycle.started(now))
        entry = parse_entry(narrow)
        return cls(key, None, narrow, entry, row_flags(key, entry), now)

    @property
    def updated_at(self) -> int:
        assert isinstance(self.entry.updated_at, int)
        return self.entry.updated_at

    @property
    def is_archived(self) -> bool:
        return bool(self.flags & flags.ARCHIVED)

    @property
    def is_running(self) -> bool:
        return bool(self.flags & flags.RUNNING)

    @property
    def is_locked(self) -> bool:
        """A locked session keeps its model, and so cannot be reset either."""
        return bool(self.flags & flags.LOCKED)

    @property
    def has_messages(self) -> bool:
        return bool(self.messages or (self.head and self.head.messages))

    def row(self) -> Row:
        return Row(0, self.key, self.updated_at, self.flags, self.narrow)

    def touch(self, **changes: Any) -> None:
        """Set `updatedAt` and other small fields; None removes one."""
        changes["updatedAt"] = self.now
        if self.entry.session_started_at is None:
            # Without this field freshness uses updatedAt, so any write would delay the reset.
            changes.setdefault("sessionStartedAt", self.updated_at)
        self.change(**changes)

    def note_interaction(self) -> None:
        """Set `lastInteractionAt` too. Every message does this, so it parses nothing."""
        now = self.now
        if self.entry.session_started_at is None:
            self.touch()
        rest, _ = members.take(self.narrow, (b"lastInteractionAt", b"updatedAt"))
        self.narrow = jsontext.join(rest, b'"lastInteractionAt":%d,"updatedAt":%d' % (now, now))
        self.entry = replace(self.entry, updated_at=now, last_interaction_at=now)

    def change(self, **changes: Any) -> None:
        self.narrow = jsontext.patch(self.narrow, changes)
        self.entry = parse_entry(self.narrow)
        if not _CLOCKS.issuperset(changes):
            self.flags = row_flags(self.key, self.entry) | self.flags & flags.HAS_LINEAGE

    def restart(self) -> None:
        self.ended = replace(self)
        self.head, self.lines, self.messages, self.leaf = None, (), 0, None
        self.trajectories, self.packed = (), None
        self.touch(**lifecycle.restarted(self.entry, self.now))
        self.flags |= flags.HAS_LINEAGE

    def add_message(self, message: dict[str, Any] | msgspec.Raw, sender: str = "") -> str:
        """Return the new event's id."""
        timestamp, event_id = clock.to_iso(self.now), new_id()
        if not self.lines:
            self._begin_lines(timestamp)
        event = _MessageEvent(event_id, self.leaf, timestamp, message, sender)
        self.lines += (_ENCODER.encode(event),)
        self.messages, self.leaf = self.messages + 1, event_id
        return event_id

    def add_messages(
        self, messages: Iterable[dict[str, Any] | msgspec.Raw], senders: Iterable[str] | None = None
    ) -> None:
        """The event ids differ only in their last digits, which is cheap to make and compress."""
        if not (listed := list(messages)):
            return
        timestamp, stem = clock.to_iso(self.now), new_id()[:-8]
        if not self.lines:
            self._begin_lines(timestamp)
        ids = [stem + str(10**7 + number) for number in range(len(listed))]
        parents = [self.leaf, *ids]
        events = map(_MessageEvent, ids, parents, repeat(timestamp), listed, senders or repeat(""))
        self.lines += tuple(map(_ENCODER.encode, events))
        self.messages, self.leaf = self.messages + len(ids), ids[-1]

    def add_notice(self, text: str) -> None:
        """Leave a notice for the next turn. It does not delay an idle reset."""
        notices = self.entry.pending_notices
        self.touch(pendingNotices=notices if text in notices else (*notices, text))

    def go_back_to(self, event_id: str | None) -> None:
        """What came after that event stays in the transcript, as an abandoned branch."""
        self.add_event("leaf", targetId=event_id)
        self.leaf = event_id

    def events(self) -> Stream:
        """The stored transcript, with what this batch has added."""
        stored = self.head.events if self.head else EMPTY
        return Continued(stored, b"\n".join([*self.lines, b""]))

    def id_after(self, event_id: str | None) -> str | None:
        """The id of the event that follows `event_id` in the conversation, if there is one."""
        path = (event.id for _, event in active_path(self.events().lines_backwards))
        since = list(takewhile(lambda each: each != event_id, path))
        return since[-1] if since else None

    def add_event(self, kind: str, **fields: Any) -> str:
        """Return the new event's id."""
        timestamp, event_id = clock.to_iso(self.now), new_id()
        if not self.lines:
            self._begin_lines(timestamp)
        event = {"type": kind, "id": event_id, "parentId": self.leaf, "timestamp": timestamp}
        self.lines += (_ENCODER.encode(event | fields),)
        self.leaf = event_id
        return event_id

    def _begin_lines(self, timestamp: str) -> None:
        if self.head is None or (self.leaf is None and not self.head.events.count()):
            session_id = self.entry.session_id
            header = {"type": "session", "version": _TRANSCRIPT_VERSION, "id": session_id}
            self.lines = (_ENCODER.encode(header | {"timestamp": timestamp, "cwd": ""}),)
        elif self.leaf is None:
            last = next(active_path(self.head.events.lines_backwards), None)
            self.leaf = last[1].id if last else None

    def as_update(self, head: Head) -> Update:
        lines, at, label = self.lines, self.updated_at, self.entry.label
        block = b"\n".join([*lines, b""])
        return Update(
            head, self.narrow, at, self.flags, label, block, len(lines), self.messages, self.leaf
        )
