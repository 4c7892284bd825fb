"""The jobs of one commit. Each changes its own drafts, which are kept only if it succeeds."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import msgspec
from msgspec.structs import replace

from openclaw import clock
from openclaw.engine import messages
from openclaw.engine.draft import SessionDraft
from openclaw.engine.notifications import Notification, OutboxChanged, SessionChanged
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import RunRequest, decode_request
from openclaw.engine.unpacking import log_damage, prepare_for_unpack, read_for_write, unpack
from openclaw.errors import ContendedError
from openclaw.sessions.entry import Route
from openclaw.sessions.lifecycle import CLEARED_BY_RESET
from openclaw.store.contract import Store
from openclaw.store.entries import StoredEntry
from openclaw.store.merging import shared_transcript
from openclaw.store.types import Head, MediaFile, OutboxItem, PackRecord, Query, Session, Transcript

Outcome = tuple[Any, BaseException | None]


class WriteBatch:
    def __init__(self, store: Store, rules: Rules, gateway_id: int = 0) -> None:
        self.store, self.rules, self.gateway_id = store, rules, gateway_id
        self.now = clock.now_ms()
        self.notifications: list[Notification] = []
        self.is_contended = False  # Another gateway has something that a job wants.
        self.last_written_key: str | None = None  # Known after `flush`.
        self._drafts: dict[str, SessionDraft] = {}  # The drafts of jobs that have succeeded.
        self._own: dict[str, SessionDraft] = {}  # The drafts of the running job.
        self._inboxes: dict[str, list[tuple[int, RunRequest]]] = {}  # As they are stored.
        self._outbox: list[OutboxItem] = []
        self._receipts: dict[bytes, OutboxItem] = {}
        self._own_receipts: dict[bytes, OutboxItem] = {}
        self._last_steps: list[Callable[[], None]] = []
        self._is_shared = store.is_shared
        self._is_ours: dict[str, bool] = {}  # Whether this batch holds the claim on a name.

    def attempt(self, job: Callable[["WriteBatch"], Any]) -> Outcome:
        """Run a job, and keep its changes only if it succeeds."""
        notifications, items, steps = (
            len(self.notifications),
            len(self._outbox),
            len(self._last_steps),
        )
        self._own, self._own_receipts = {}, {}
        try:
            result = job(self)
        except Exception as error:
            if not self.store.is_writing():
                raise  # The database has rolled back, so the other jobs are lost too.
            if isinstance(error, ContendedError):  # Later jobs on its sessions must wait for it.
                self._is_ours |= dict.fromkeys(self._own, False)
            del self.notifications[notifications:], self._outbox[items:], self._last_steps[steps:]
            self._own, self._own_receipts = {}, {}
            return None, error
        self._drafts.update(self._own)
        self._receipts.update(self._own_receipts)
        return result, None

    def try_to_claim(self, names: Iterable[str]) -> None:
        """Claiming many names at once takes one trip to a database server."""
        if self._is_shared and (wanted := list(filter(None, set(names)))):
            taken = self.store.claim(wanted)
            self._is_ours |= {name: name not in taken for name in wanted}
            self.is_contended |= bool(taken)

    def claim(self, name: str) -> None:
        """Lock a key, or any other name, against other gateways until the commit."""
        if self._is_shared:
            if name not in self._is_ours:
                self.try_to_claim([name])
            if not self._is_ours[name]:
                raise ContendedError("another gateway is busy with this: try again")

    def find(self, key: str) -> SessionDraft | None:
        """A session to change. If it is evicted, it comes back when the job has succeeded."""
        if draft := self.peek(key):
            self._own[key] = draft
        return draft

    def peek(self, key: str) -> SessionDraft | None:
        """A session to read. If it is evicted, it stays in its pack."""
        if key in self._own:
            return self._own[key]
        self.claim(key)
        if earlier := self._drafts.get(key):
            return replace(earlier)
        if head := self.store.head(key):
            return SessionDraft.of(head, self.now)
        record = self.store.packs.evicted(key)
        return self._draft_from_pack(record) if record else None

    def _draft_from_pack(self, record: PackRecord) -> SessionDraft:
        self.claim("packs")  # Unpacking changes the pack's count of live records.
        packed = read_for_write(self.store, record)
        session = prepare_for_unpack(packed, partial(self.is_label_taken, besides=record.key))
        current = shared_transcript(self.store, session.current, restoring=True)
        draft = SessionDraft.of(Head.of(replace(session, current=current)), self.now)
        draft.packed = record, session
        return draft

    def waiting(self, draft: SessionDraft) -> tuple[RunRequest, ...]:
        """A session's inbox, which is changed by setting `draft.waiting`."""
        if draft.waiting is None:
            stored = self.store.queues.inbox(draft.key)
            self._inboxes[draft.key] = [(number, decode_request(body)) for number, body in stored]
            draft.waiting = tuple(request for _, request in self._inboxes[draft.key])
        return draft.waiting

    def create(self, key: str) -> SessionDraft:
        draft = self._own[key] = SessionDraft.new(key, self.now)
        return draft

    def erase(self, draft: SessionDraft) -> None:
        """Remove an incognito session without packing it. This must be a job's last step."""
        with self.store.transaction():
            self.store.remove([draft.head.id] if draft.head else [], None)
            self.store.queues.erase([draft.key])
            self.store.media.doubt([draft.key])
            self.store.media.settle(draft.key, ())
        self._receipts = {d: each for d, each in self._receipts.items() if each.key != draft.key}
        self._drafts.pop(draft.key, None)
        del self._own[draft.key]

    def is_label_taken(self, label: str, *, besides: str) -> bool:
        self.claim(f"label {label}")
        stored = (row.key for row in self.store.rows(Query(label=label)))
        holders = {key for key in stored if key not in self._drafts}
        holders.update(key for key, other in self._drafts.items() if other.entry.label == label)
        return bool(holders - {besides})

    def add_to_ended(self, key: str, session_id: str, added: list[dict[str, Any]]) -> None:
        """Add messages to a generation that a reset has ended, if the session still has it."""
        self.claim(key)
        self._last_steps.append(partial(self._store_in_ended, key, session_id, added))

    def add_media(self, key: str, files: Sequence[MediaFile]) -> None:
        if files:
            self._last_steps.append(partial(self.store.media.add, key, files))

    def share_media(self, source: str, target: str, names: Collection[str]) -> None:
        if names:
            self._last_steps.append(partial(self.store.media.share, source, target, names))

    def set_state(self, name: str, value: bytes | None) -> None:
        self._last_steps.append(partial(self.store.set_state, name, value))

    def post(self, key: str, text: str, route: Route, run_id: str = "") -> None:
        self.claim("outbox")  # Otherwise a bridge could see an item before one with a lower id.
        about = {"sessionKey": key} | ({"runId": run_id} if run_id else {})
        body = msgspec.json.encode(about | messages.reply(text, route))
        self._outbox.append(OutboxItem(key, self.now, body))
        self.notifications.append(OutboxChanged())

    def receipt(self, digest: bytes, key: str) -> bytes | None:
        """`key` is the name to lock: the session's key, or any name that a retry also gives."""
        self.claim(key)
        item = self._receipts.get(digest)
        return item.body if item else self.store.queues.receipt(digest)

    def add_receipt(self, digest: bytes, key: str, body: bytes) -> None:
        self._own_receipts[digest] = OutboxItem(key, self.now, body)

    def flush(self) -> None:
        """Store the changes of all successful jobs, in few statements."""
        self._store(list(self._drafts.values()))
        for step in self._last_steps:
            step()
        for key in self._inboxes:
            draft = self._drafts.get(key)
            if draft and draft.waiting is not None:
                self._store_inbox(key, draft.waiting)
        if self._outbox:
            self.store.queues.add_to_outbox(self._outbox)
        if self._receipts:
            self.store.queues.add_receipts(self._receipts)

    def _store_in_ended(self, key: str, session_id: str, added: list[dict[str, Any]]) -> None:
        session = self.store.session(key)
        earlier = reversed(session.earlier) if session else ()
        ended = next((each for each in earlier if each.session_id == session_id), None)
        if ended and ended.ref and (head := self.store.head(key)):
            head = replace(head, ref=ended.ref, events=ended.events, leaf=None)
            draft = SessionDraft.of(head, self.now)
            draft.add_messages(added)
            self.store.update([draft.as_update(head)])
            self.last_written_key = key

    def _store_inbox(self, key: str, waiting: tuple[RunRequest, ...]) -> None:
        """Requests leave at the front and join at the back, so the rows between stay unchanged."""
        stored = self._inboxes[key]
        first = waiting[0] if waiting else None
        start = next((n for n, (_, request) in enumerate(stored) if request is first), len(stored))
        pairs = zip(stored[start:], waiting, strict=False)
        same = sum(1 for _ in takewhile(lambda pair: pair[0][1] is pair[1], pairs))
        removed = [number for number, _ in stored[:start] + stored[start + same :]]
        added = list(map(msgspec.json.encode, waiting[same:]))
        if removed or added:
            self.store.queues.change_inbox(key, removed, added)

    def _store(self, drafts: list[SessionDraft]) -> None:
        store = self.store
        if ended := [draft.ended for draft in drafts if draft.ended]:
            self._store(ended)
        if packed := [draft.packed for draft in drafts if draft.packed]:
            unpack(store, packed)
            log_damage(store, packed)
            self.notifications += (SessionChanged(d.row(), "restore") for d in drafts if d.packed)
        if new := [draft for draft in drafts if draft.head is None and not draft.ended]:
            store.put_sessions(list(map(_as_session, new)))
            self.last_written_key = new[-1].key
        updates = []
        for draft in drafts:
            head = draft.head
            if draft.ended:
                session_id = draft.entry.session_id
                store.start_generation(self._head(draft), session_id, self.now, CLEARED_BY_RESET)
            elif not (draft.lines or draft.trajectories or (head and head.entry != draft.narrow)):
                continue
            head = head if head and not draft.packed else self._head(draft)
            updates.append(draft.as_update(head))
            for chunk in draft.trajectories:
                store.trajectories.add(head.ref, chunk)
        if updates:
            store.update(updates)
            self.last_written_key = updates[-1].head.key

    def _head(self, draft: SessionDraft) -> Head:
        head = self.store.head(draft.key)
        assert head is not None
        return head


def run_batch(batch: WriteBatch, jobs: Iterable[Callable[[WriteBatch], Any]]) -> list[Outcome]:
    """Run jobs and store their changes, in a transaction that the caller begins and commits.

    A job that raises leaves nothing behind, and does not stop the others.
    """
    try:
        outcomes = list(map(batch.attempt, jobs))
        batch.flush()
    finally:
        batch.store.packs.close_files()
    return outcomes


def _as_session(draft: SessionDraft) -> Session:
    transcript = Transcript(draft.entry.session_id)
    return Session(draft.key, draft.updated_at, draft.flags, StoredEntry(draft.narrow), transcript)
