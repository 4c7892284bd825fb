"""The requests of one commit. Each works on its own copies, which count only if it succeeds."""

from collections.abc import Callable, Collection
from itertools import takewhile
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from _fastcore import flags
from _fastcore.keys import classify
from openclaw.engine.draft import SessionDraft
from openclaw.engine.notifications import Notification, OutboxChanged
from openclaw.engine.run_requests import RunRequest, decode_request
from openclaw.errors import ContendedError, InvalidInputError
from openclaw.maintenance.restoring import revive
from openclaw.store.entries import StoredEntry
from openclaw.store.packs.pack_store import PackStore
from openclaw.store.types import Head, OutboxItem, Query, Session, Transcript

T = TypeVar("T")


class WriteBatch:
    def __init__(self, shelf: PackStore, now: int, gateway_id: int = 0) -> None:
        self.store = shelf.store
        self.now = now
        self.gateway_id = gateway_id  # of this gateway, if others write to the store too
        self.notifications: list[Notification] = []
        self.drafts: dict[str, SessionDraft] = {}
        self._shelf = shelf
        self._own: dict[str, SessionDraft] = {}
        self._inboxes: dict[str, list[tuple[int, RunRequest]]] = {}  # as they are stored
        self._outbox: list[OutboxItem] = []
        self._receipts: dict[bytes, OutboxItem] = {}
        self._own_receipts: dict[bytes, OutboxItem] = {}
        self._is_ours: dict[str, bool] = {}
        self._is_shared = bool(shelf.location.url)

    def run(self, job: Callable[["WriteBatch"], T]) -> T:
        notifications, items = len(self.notifications), len(self._outbox)
        self._own, self._own_receipts = {}, {}
        try:
            result = job(self)
        except BaseException as error:
            if isinstance(error, ContendedError):  # no later job may overtake it in a session
                self._is_ours |= dict.fromkeys(self._own, False)
            del self.notifications[notifications:], self._outbox[items:]
            self._own, self._own_receipts = {}, {}
            raise
        self.drafts.update(self._own)
        self._receipts.update(self._own_receipts)
        return result

    def try_to_claim(self, names: Collection[str]) -> None:
        """Many at once cost little more than one."""
        if self._is_shared and names:
            taken = self.store.claim(list(names))
            self._is_ours |= {name: name not in taken for name in names}

    def claim(self, name: str) -> None:
        """Keep other gateways from a key, or from whatever else a name stands for."""
        if self._is_shared:
            if name not in self._is_ours:
                self.try_to_claim([name])
            if not self._is_ours[name]:
                raise ContendedError("another gateway is busy with this: try again")

    def find(self, key: str) -> SessionDraft | None:
        """A session that only age or the cap removed comes back first."""
        if key in self._own:
            return self._own[key]
        self.claim(key)
        if earlier := self.drafts.get(key):
            draft = replace(earlier)
        elif head := self.store.head(key):
            draft = SessionDraft.of(head, self.now)
        elif head := self._revived(key):
            draft = SessionDraft.of(head, self.now)
            if label := draft.entry.label:
                self.give_label(draft, label)
        else:
            return None
        self._own[key] = draft
        return draft

    def _revived(self, key: str) -> Head | None:
        if self._shelf.evicted(key) is None:
            return None
        self.claim("packs")  # each has a count
        with self._shelf:
            revive(self._shelf, key)
        return self.store.head(key)

    def waiting(self, draft: SessionDraft) -> tuple[RunRequest, ...]:
        """A session's inbox, which is changed by setting `draft.waiting`."""
        if draft.waiting is None:
            stored = self.store.queues.inbox(draft.key)
            self._inboxes[draft.key] = [(number, decode_request(body)) for number, body in stored]
            draft.waiting = tuple(request for _, request in self._inboxes[draft.key])
        return draft.waiting

    def create(self, key: str, *, is_incognito: bool = False) -> SessionDraft:
        bits = classify(key)
        if bits & flags.INCOGNITO and not is_incognito:
            raise InvalidInputError(
                "an incognito session begins only by sessions.create with incognito"
            )
        if not bits & (flags.AGENT_KEYED | flags.GLOBAL | flags.UNKNOWN):
            raise InvalidInputError(f"{key!r} is no session key: write agent:<id>:<name>")
        draft = self._own[key] = SessionDraft.new(key, self.now)
        return draft

    def erase(self, draft: SessionDraft) -> None:
        """Remove a session with no pack, as befits an incognito one. A job's last step."""
        with self.store.transaction():
            self.store.remove([draft.head.id] if draft.head else [], None)
            self.store.queues.erase([draft.key])
        self.drafts.pop(draft.key, None)
        del self._own[draft.key]

    def require_free_label(self, draft: SessionDraft, label: str) -> None:
        if label != draft.entry.label and self._has_label(label, besides=draft.key):
            raise InvalidInputError("another session has this label: choose another")

    def give_label(self, draft: SessionDraft, label: str) -> None:
        """Or one like it, if it is taken."""
        is_taken = self._has_label(label, besides=draft.key)
        draft.change(label=f"{label} ({draft.entry.session_id[:8]})" if is_taken else label)

    def _has_label(self, label: str, *, besides: str) -> bool:
        self.claim(f"label {label}")
        stored = (row.key for row in self.store.rows(Query(label=label)))
        holders = {key for key in stored if key not in self.drafts}
        holders.update(key for key, other in self.drafts.items() if other.entry.label == label)
        return bool(holders - {besides})

    def post(self, key: str, body: bytes) -> None:
        self.claim("outbox")  # or a bridge might see a letter before one with a lower id is there
        self._outbox.append(OutboxItem(key, self.now, body))
        self.notifications.append(OutboxChanged())

    def receipt(self, digest: bytes, key: str) -> bytes | None:
        """`key` is that of the session, or any name that a repeat would give too."""
        self.claim(key)
        item = self._receipts.get(digest)
        return item.body if item else self.store.queues.receipt(digest)

    def add_receipt(self, digest: bytes, key: str, body: bytes) -> None:
        self._own_receipts[digest] = OutboxItem(key, self.now, body)

    def flush(self) -> None:
        """Store it all, in few statements."""
        self._store(list(self.drafts.values()))
        for key, stored in self._inboxes.items():
            draft = self.drafts.get(key)
            if draft and draft.waiting is not None:
                self._store_inbox(key, stored, draft.waiting)
        if self._outbox:
            self.store.queues.post(self._outbox)
        if self._receipts:
            self.store.queues.add_receipts(self._receipts)

    def _store_inbox(
        self, key: str, stored: list[tuple[int, RunRequest]], waiting: tuple[RunRequest, ...]
    ) -> None:
        """Tickets leave at the front and join at the back, so those in between stay as they are."""
        first = waiting[0] if waiting else None
        start = next((n for n, (_, request) in enumerate(stored) if request is first), len(stored))
        pairs = zip(stored[start:], waiting, strict=False)
        same = sum(1 for _ in takewhile(lambda pair: pair[0][1] is pair[1], pairs))
        taken = [number for number, _ in stored[:start] + stored[start + same :]]
        if taken or waiting[same:]:
            self.store.queues.change_inbox(
                key, taken, list(map(msgspec.json.encode, waiting[same:]))
            )

    def _store(self, drafts: list[SessionDraft]) -> None:
        store = self.store
        if ended := [(draft.key, *draft.ended) for draft in drafts if draft.ended]:
            self._store([before for _, before, _ in ended])
            for key, _, changes in ended:
                store.patch(key, changes)
        if new := [draft for draft in drafts if draft.head is None and not draft.ended]:
            store.put_sessions(list(map(_as_session, new)))
        updates = []
        for draft in drafts:
            head = draft.head
            if (
                draft.lines
                or draft.ended
                or draft.trajectories
                or (head and head.entry != draft.narrow)
            ):
                head = head or store.head(draft.key)
                assert head is not None
                updates.append(draft.as_update(head))
                for chunk in draft.trajectories:
                    store.trajectories.add(head.ref, chunk)
        if updates:
            store.update(updates)


def _as_session(draft: SessionDraft) -> Session:
    transcript = Transcript(draft.entry.session_id)
    return Session(draft.key, draft.updated_at, draft.flags, StoredEntry(draft.narrow), transcript)
