"""Finds what outlasts a purge and may hold some of what it erases."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

import msgspec

from _fastcore import flags
from _fastcore.keys import normalize
from openclaw import files
from openclaw.engine.run_requests import decode_request
from openclaw.maintenance.purge.media import Media
from openclaw.maintenance.purge.person import Mentions, blocks_of
from openclaw.maintenance.purge.target import Copy, PurgeTarget, all_sessions
from openclaw.sessions.authorship import Person
from openclaw.sessions.entry import parse_entry
from openclaw.store import tombstones
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.packs import reasons
from openclaw.store.packs.damage import DAMAGED_SUFFIX
from openclaw.store.packs.pack_store import GONE_SUFFIX
from openclaw.store.packs.storage import pack_names
from openclaw.store.types import Session

_KEY = re.compile(rb'agent:[^"\\\s]*[^"\\\s.,:;)\]]')
# The keys of a thread, a cron run and a heartbeat begin with the key that they belong to.
_PARENT_KEY = re.compile(r"(.+):(?:(?:thread|topic|run):.+|heartbeat)", re.DOTALL)


class Remains:
    """Give `add` each store. `keys` are those that are erased, from any store."""

    def __init__(self, keys: set[str], person: Person | None, media: Media) -> None:
        self._keys, self._media = keys, media
        self._encoded_keys = {key.encode() for key in keys}
        self._mentions = Mentions(person) if person else None
        self._children: defaultdict[str, set[str]] = defaultdict(set)
        self._places: list[str] = []
        self._shared: set[str] = set()
        self.media_in_use: set[str] = set()

    def add(self, store: Store, target: PurgeTarget, warn: Callable[[str], None]) -> None:
        for session, record in all_sessions(store, warn):
            if target.takes(copy := Copy.of(session.key, record)):
                continue
            is_file = bool(record and record.reason == reasons.FILE)
            blocks = _other_lines(session, target) if copy in target.shared else blocks_of(session)
            is_quoted = False
            for block in blocks:
                self.media_in_use |= self._media.named_in([block])
                is_quoted = is_quoted or self._is_named_in(block)
            kind = "packed file" if is_file else "session"
            if copy in target.shared:
                self._shared.add(copy.key)
                self._places.append(
                    f"the session {copy.key}, where the assistant or others may quote them"
                )
            elif is_quoted and session.key not in self._keys:
                self._places.append(f"the {kind} {session.key}, which mentions what is erased")
            for parent in _parents(session):
                self._children[parent].add(session.key)
            if record is None and _has_waiting_message(store, session, target):
                self._places.append(f"the queue of {copy.key}: purge again when its turn has ended")
        for job in filter(self._is_named_in, store.cron.jobs()):
            self._places.append(f"the cron job {msgspec.json.decode(job).get('id')}")

    def _is_named_in(self, block: bytes) -> bool:
        if not self._encoded_keys.isdisjoint(_KEY.findall(block)):
            return True
        return bool(self._mentions and self._mentions.are_in([block]))

    def places(self) -> Iterator[str]:
        found = self._keys | self._shared
        for parent in (waiting := sorted(found)):
            for child in sorted(self._children.get(parent, set()) - found):
                if parent in self._shared and child.startswith(f"{parent}:"):
                    continue  # A thread has been searched for their messages like any session.
                found.add(child)
                waiting.append(child)
                yield f"the session {child}, a thread, fork, run or sub-agent of {parent}"
        yield from self._places


def _parents(session: Session) -> set[str]:
    parents = set(map(normalize, parse_entry(session.entry.narrow).parents))
    by_key = _PARENT_KEY.fullmatch(session.key)
    return parents | {by_key[1]} if by_key else parents


def _other_lines(session: Session, target: PurgeTarget) -> Iterator[bytes]:
    for transcript in session.transcripts:
        marked = target.marked(session.key, transcript)
        yield from (line for line, _, is_erased in marked if not is_erased)


def _has_waiting_message(store: Store, session: Session, target: PurgeTarget) -> bool:
    if not (target.person and session.flags & flags.RUNNING):
        return False
    senders = (decode_request(body).sender for _, body in store.queues.inbox(session.key))
    return any(map(target.person.is_author, senders))


def other_copies(store: Store) -> Iterator[str]:
    location = store.location
    databases = locate(location)
    if foreign := databases.foreign:
        yield f"Node's database {foreign} and its cold archives, which are never written to"
    if os.path.exists(location.index):
        yield f"the legacy store {location.index}, which is not imported"
    for entry in files.scan(os.path.dirname(location.database)):
        if ".sqlite.corrupt-" in entry.name:
            yield entry.path
    if databases.superseded:
        yield f"the SQLite store {databases.superseded}, and its packs"
    known = {pack.name for pack in store.pack_index.packs()}
    names = [name for name in store.packs.storage.names() if name not in known]
    names += [name + DAMAGED_SUFFIX for name in pack_names(location, DAMAGED_SUFFIX)]
    yield from (f"{store.packs.path(name)}, which is damaged" for name in names)
    if store.state(tombstones.IMPORTED) and os.path.isdir(location.import_archive):
        yield f"{location.import_archive}, which `purge --import-archive` erases"
    away = pack_names(location, GONE_SUFFIX)
    yield from (f"{store.packs.path(name)}, which is away" for name in away)
