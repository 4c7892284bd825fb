"""Remembers what was purged, so that no import and no old pack brings it back.

A tombstone is a digest and a time. It covers what was written up to that time, so a key or a
person can start anew afterwards.
"""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Literal

from msgspec.structs import replace

from openclaw.sessions.authorship import aliases, direct_chat, time_of
from openclaw.sessions.entry import parse_entry
from openclaw.sessions.events import Event, parse_event
from openclaw.store import redaction
from openclaw.store.contract import Store
from openclaw.store.packs import reasons
from openclaw.store.packs.format import Packed
from openclaw.store.types import Session, Transcript

# A "parent" is a key whose forks and sub-agents were purged with it. A "link" is a link's name.
Kind = Literal["key", "session", "parent", "person", "link"]
IMPORTED = "purged-imported"  # This state is set once an import has met something purged.
LAST_PERSON = "purged-person"  # This state holds the time at which a person was last purged.


def _digest(kind: Kind, name: str) -> bytes:
    return blake2b(f"{kind} {name}".encode(errors="replace"), digest_size=16).digest()


def add(store: Store, kind: Kind, names: Iterable[str], at: int) -> None:
    store.add_tombstones((_digest(kind, name) for name in names), at)
    if kind == "person":
        store.set_state(LAST_PERSON, b"%d" % at)


class Tombstones:
    def __init__(self, store: Store) -> None:
        self._times: dict[bytes, int] = dict(store.side_table("tombstones"))
        self._has_people = bool(self._times and store.state(LAST_PERSON))

    def __bool__(self) -> bool:
        return bool(self._times)

    def purged_at(self, kind: Kind, name: str) -> int:
        return self._times.get(_digest(kind, name), 0)

    def screen(self, session: Session) -> Session | None:
        """What may be stored of a session: itself if nothing of it was purged, or a part."""
        if not self._times:
            return session
        key_at = max(self.purged_at("key", session.key), self._person_at(session))
        times = [max(key_at, self.purged_at("session", t.session_id)) for t in session.transcripts]
        if times[-1] and session.updated_at <= times[-1]:
            return None
        earlier = [
            _written_after(transcript, at)
            for transcript, at in zip(session.earlier, times, strict=False)
            if not (at and transcript.ended_at <= at)
        ]
        current = _written_after(session.current, times[-1])
        if list(map(id, [*earlier, current])) != list(map(id, session.transcripts)):
            session = replace(session, current=current, earlier=earlier)
        blocks = (block for each in session.transcripts for block in each.events.blocks())
        if self._has_people and any(b'"sender' in block for block in blocks):
            return redaction.without_author(session, self._is_by_purged)
        return session

    def _person_at(self, session: Session) -> int:
        if not self._has_people:
            return 0
        entry = parse_entry(session.entry.narrow)
        # Node also gives the operator's own threads a parent, which is the main session.
        parents = entry.parents if entry.spawned_by or entry.forked_from_parent else ()
        times = [self.purged_at("parent", parent) for parent in parents]
        if chat := direct_chat(session.key):
            times.append(self._author_at(f"{chat.channel}:{chat.peer}"))
            times.append(self._author_at(f"{entry.channel or chat.channel}:{chat.peer}"))
            times.append(self.purged_at("link", chat.peer) if chat.may_be_link_name else 0)
        if at := max(times, default=0):
            self._times.setdefault(_digest("parent", session.key), at)
        return at

    def _author_at(self, author: str) -> int:
        return max(self.purged_at("person", alias) for alias in aliases(author))

    def _is_by_purged(self, event: Event, author: str) -> bool:
        at = self._author_at(author)
        return bool(at) and time_of(event) <= at


def _written_after(transcript: Transcript, at: int) -> Transcript:
    def marked() -> Iterator[tuple[bytes, Event, bool]]:
        for line in transcript.events.lines():
            event = parse_event(line)
            yield line, event, event.type not in ("session", "leaf") and time_of(event) <= at

    has_purged = at and any(is_purged for _, _, is_purged in marked())
    return redaction.redacted(transcript, marked(), set()) if has_purged else transcript


def reconcile_packs(store: Store) -> list[str]:
    """`PackStore.reconcile`, which also erases from a returning pack what was purged meanwhile."""
    packs, known = store.packs, {pack.name for pack in store.pack_index.packs()}
    tombstones = None if known.issuperset(packs.storage.names()) else Tombstones(store)
    if not tombstones:
        return packs.reconcile()
    with store.transaction():
        problems = packs.reconcile()
        for pack in store.pack_index.packs():
            if pack.name not in known:
                packs.add(_screened(store, pack.id, tombstones))
                packs.close_files()
    packs.compact(thoroughly=True)
    return problems


def _screened(store: Store, pack: int, tombstones: Tombstones) -> Iterator[Packed]:
    """Forget each record that has something purged, and yield what may stay of it."""
    for record, packed in store.packs.readable(store.packs.records(pack)):
        if record.reason == reasons.FILE:
            rest = None if tombstones.purged_at("session", record.session_id) else packed.session
        else:
            rest = tombstones.screen(packed.session)
        if rest is not packed.session:
            store.pack_index.forget([record])
            if rest:
                yield replace(packed, session=rest)
