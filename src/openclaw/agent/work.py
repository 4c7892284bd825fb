"""The requests of one commit. Each works on its own copies, which count only if it succeeds."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from _fastcore import flags
from _fastcore.keys import classify
from openclaw.agent.draft import Draft
from openclaw.agent.news import News, Posted
from openclaw.errors import InvalidInputError
from openclaw.maintenance.restoring import revive
from openclaw.store.entries import StoredEntry
from openclaw.store.shelf import Shelf
from openclaw.store.types import Head, Letter, Query, Session, Transcript

T = TypeVar("T")


class Work:
    def __init__(self, shelf: Shelf, now: int) -> None:
        self.store = shelf.store
        self.now = now
        self.news: list[News] = []
        self.drafts: dict[str, Draft] = {}
        self._shelf = shelf
        self._own: dict[str, Draft] = {}
        self._letters: list[Letter] = []
        self._receipts: dict[bytes, Letter] = {}

    def run(self, job: Callable[["Work"], T]) -> T:
        news, letters, receipts = len(self.news), len(self._letters), len(self._receipts)
        self._own = {}
        try:
            result = job(self)
        except BaseException:
            del self.news[news:], self._letters[letters:]
            while len(self._receipts) > receipts:
                self._receipts.popitem()
            raise
        self.drafts.update(self._own)
        return result

    def find(self, key: str) -> Draft | None:
        """A session that only age or the cap removed comes back first."""
        if key in self._own:
            return self._own[key]
        if earlier := self.drafts.get(key):
            draft = replace(earlier)
        elif head := self.store.head(key) or self._revived(key):
            draft = Draft.of(head, self.now)
        else:
            return None
        self._own[key] = draft
        return draft

    def _revived(self, key: str) -> Head | None:
        with self._shelf:
            return self.store.head(key) if revive(self._shelf, key) else None

    def create(self, key: str) -> Draft:
        bits = classify(key)
        if bits & flags.INCOGNITO:
            raise InvalidInputError("keys with `incognito-` are reserved: choose another")
        if not bits & (flags.AGENT_KEYED | flags.GLOBAL | flags.UNKNOWN):
            raise InvalidInputError(f"{key!r} is no session key: write agent:<id>:<name>")
        draft = self._own[key] = Draft.new(key, self.now)
        return draft

    def claim_label(self, draft: Draft, label: str) -> None:
        if label == draft.entry.label:
            return
        stored = (row.key for row in self.store.rows(Query(label=label)))
        holders = {key for key in stored if key not in self.drafts}
        holders.update(key for key, other in self.drafts.items() if other.entry.label == label)
        if holders - {draft.key}:
            raise InvalidInputError("another session has this label: choose another")

    def post(self, key: str, body: bytes) -> None:
        self._letters.append(Letter(key, self.now, body))
        self.news.append(Posted())

    def receipt(self, digest: bytes) -> bytes | None:
        letter = self._receipts.get(digest)
        return letter.body if letter else self.store.mail.receipt(digest)

    def add_receipt(self, digest: bytes, key: str, body: bytes) -> None:
        self._receipts[digest] = Letter(key, self.now, body)

    def flush(self) -> None:
        """Store it all, in few statements."""

        self._store(list(self.drafts.values()))
        if self._letters:
            self.store.mail.post(self._letters)
        if self._receipts:
            self.store.mail.add_receipts(self._receipts)

    def _store(self, drafts: list[Draft]) -> None:
        store = self.store
        if ended := [(draft.key, *draft.ended) for draft in drafts if draft.ended]:
            self._store([before for _, before, _ in ended])
            for key, _, changes in ended:
                store.patch(key, changes)
        if new := [draft for draft in drafts if draft.head is None and not draft.ended]:
            store.adopt(list(map(_as_session, new)))
        updates = []
        for draft in drafts:
            head = draft.head
            if draft.lines or draft.ended or (head and head.entry != draft.narrow):
                head = head or store.head(draft.key)
                assert head is not None
                updates.append(draft.as_update(head))
        if updates:
            store.update(updates)


def _as_session(draft: Draft) -> Session:
    transcript = Transcript(draft.entry.session_id)
    return Session(draft.key, draft.updated_at, draft.flags, StoredEntry(draft.narrow), transcript)
