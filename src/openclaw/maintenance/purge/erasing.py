"""Erases a target from one store and its files. Run again, it finishes an interrupted job."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from openclaw import files, limits
from openclaw.batching import batched
from openclaw.engine.rules import Rules
from openclaw.errors import CorruptStoreError, StoreError
from openclaw.maintenance.purge.person import Mentions
from openclaw.maintenance.purge.target import UNFINISHED, Copy, Purged, PurgeTarget
from openclaw.maintenance.removals import session_records
from openclaw.migrate.legacy import file_names, import_archive
from openclaw.migrate.legacy.erasure import LegacyCopies
from openclaw.migrate.losses import unknown_runs
from openclaw.sessions import jsontext
from openclaw.sessions.authorship import Person, time_of
from openclaw.sessions.entry import Entry, Route, parse_entry
from openclaw.store import media_use, redaction, tombstones
from openclaw.store.contract import Store
from openclaw.store.packs import reasons
from openclaw.store.packs.damage import pack_problems
from openclaw.store.search import indexing
from openclaw.store.types import PackRecord, Query, Session

_ROUTE_FIELDS = (
    "delivery",
    "dockedRoute",
    "awaitedRoute",
    "resumableTurn",
    "deliveryContext",
    "origin",
    "lastTo",
)


class Erasure:
    """The constructor only reads. `found` has the target's keys of which there is some copy."""

    def __init__(self, store: Store, target: PurgeTarget) -> None:
        self._store, self._target = store, target
        self.notes = 0  # the number of memory notes erased
        keys, ids = _imported_again(store)
        self._legacy = LegacyCopies(store.location, target.keys | keys)
        self._records = target.records(store)
        self.found = self._legacy.keys | {record.key for record in self._records}
        ids.update(self._legacy.stems, (record.session_id for record in self._records))
        stems = {stem: each for each, named in self._legacy.stems.items() for stem in named}
        for session in target.sessions(store):
            self.found.add(session.key)
            ids.update(each.session_id for each in session.transcripts)
            stems.update([_file_of(parse_entry(session.entry.narrow))])
        self._strays, self._sharers = self._other_uses(ids)
        if stems:
            self._sharers |= self._users_of_files(stems)
        self.session_ids = ids - set(self._sharers.values())

    def _other_uses(self, session_ids: set[str]) -> tuple[list[PackRecord], dict[str, str]]:
        """The packed copies of these ids that have no real key, and other keys that use an id."""
        store, takes, strays = self._store, self._target.takes, []
        sharers: dict[str, str] = {}
        for session_id in session_ids:
            users = store.keys_using(session_id)
            sharers |= {key: session_id for key in users if not takes(Copy(key))}
        for record in store.pack_index.of_session_ids(list(session_ids)):
            if takes(Copy.of(record.key, record)):
                continue
            if record.reason == reasons.FILE or ":recovered:" in record.key:
                strays.append(record)
            else:
                sharers[record.key] = record.session_id
        return strays, sharers

    def _users_of_files(self, stems: dict[str, str]) -> dict[str, str]:
        """The other keys whose Node transcript is among `stems`, each with that file's id."""
        users = {}
        for copy, narrow in _entries(self._store):
            if not (":recovered:" in copy.key or self._target.takes(copy)):
                stem, session_id = _file_of(parse_entry(narrow))
                if stems.get(stem, session_id) != session_id:
                    users[copy.key] = stems[stem]
        return users

    def out_of_reach(self) -> Iterator[str]:
        yield from (f"the session {key}, which shares a transcript" for key in self._sharers)
        yield from (f"{path}, which is damaged" for path in self._legacy.damaged)
        yield from (f"{path}, which a link or pointer names" for path in self._legacy.outside)

    def run(self, rules: Rules, at: int) -> None:
        """The target's history up to the time `at` can never return. Call `finish` next."""
        store, target = self._store, self._target
        with store.transaction():
            store.set_state(UNFINISHED, b"true")
            others = [each.key for each in target.shared] + [each.key for each in self._strays]
            store.media.doubt([*self.found, *others])
            tombstones.add(store, "key", target.keys & self.found, at)
            tombstones.add(store, "session", self.session_ids - {""}, at)
        # The files go first, because a second run needs the store to know which files to look for.
        workspace = rules.workspace(store.location.agent_id)
        self.notes = workspace.erase_notes(dict.fromkeys(self.session_ids, 0))
        self._legacy.erase(self.session_ids)
        if target.person:
            self.notes += _erase_messages(store, rules, target, target.person)
        self._remove_rows()

    def _remove_rows(self) -> None:
        store, keys, revision = self._store, self._target.live_keys(), self._target.revision
        step = store.pace.rows if store.pace else limits.SCAN_ROWS_MAX
        if revision is None:  # After a crash, a second run would not find the keys without rows.
            store.queues.erase(keys)
        for records in batched(self._records + self._strays, step):
            store.pack_index.forget(records)
        for some in batched(keys, step):
            with store.transaction():
                ids = store.live_ids(some)  # A gateway may have written or revived one meanwhile.
                store.remove(ids, revision)
                store.pack_index.release_keys(ids)
        store.queues.erase([key for key in keys if not store.get(key)])


def _entries(store: Store) -> Iterator[tuple[Copy, bytes]]:
    yield from ((Copy(row.key), row.entry) for row in store.rows(Query()))
    for pack in store.pack_index.packs():
        for record in session_records(store, pack.id):
            with suppress(CorruptStoreError):  # `Remains` names a damaged pack.
                yield Copy.of(record.key, record), store.packs.read(record).session.entry.narrow
        store.packs.close_files()


def _imported_again(store: Store) -> tuple[set[str], set[str]]:
    """The purged keys and session ids whose files an import has met since."""
    if not store.state(tombstones.IMPORTED):
        return set(), set()
    known = tombstones.Tombstones(store)
    keys, ids = LegacyCopies(store.location, ()).names()
    keys = {key for key in keys if known.purged_at("key", key)}
    ids = {each for each in ids if known.purged_at("session", each)}
    stored = store.known(list(keys), list(ids), packed=True)
    return keys - stored, ids - stored


def is_unfinished(store: Store) -> bool:
    return store.state(UNFINISHED) is not None


def forget(store: Store, records: Iterable[PackRecord], at: int) -> None:
    """Purge packed sessions alone, without their other copies. Call `finish` next."""
    for batch in batched(records):
        with store.transaction():
            store.set_state(UNFINISHED, b"true")
            store.media.doubt([record.key for record in batch])
            store.pack_index.forget(batch)
            ids = {record.session_id for record in batch if record.reason != reasons.FILE}
            ids -= {record.session_id for record in store.pack_index.of_session_ids(list(ids))}
            tombstones.add(store, "session", [i for i in ids if i and not store.keys_using(i)], at)


def finish(store: Store) -> list[str]:
    """Overwrite whatever has been erased, and return the places where that was not possible."""
    if not is_unfinished(store):
        return []
    store.packs.compact(thoroughly=True)
    packs = (pack for pack in store.pack_index.packs() if pack.live < pack.records)
    left = [f"{store.packs.storage.path(pack.name)}, which is damaged" for pack in packs]
    indexing.forget_destroyed(store)
    media_use.drop_unused(store)
    held = store.compact()
    if store.is_shared or not held:
        store.set_state(UNFINISHED, None)
    return left + held


def _erase_messages(store: Store, rules: Rules, target: PurgeTarget, person: Person) -> int:
    """Erase the person's part of the sessions that others wrote in too, and count the notes."""
    keys = {copy.key for copy in target.shared}
    key_of: dict[str, str] = {}
    first_message_at: dict[str, int] = {}
    for session in target.shared_sessions(store):
        for each in session.transcripts:
            key_of[each.session_id] = session.key
            marked = target.marked(session.key, each)
            if first := next((event for _, event, is_theirs in marked if is_theirs), None):
                first_message_at.setdefault(each.session_id, time_of(first))
    LegacyCopies(store.location, keys).redact(key_of, target.is_by_person)
    notes = rules.workspace(store.location.agent_id).erase_notes(first_message_at)
    for key in keys:
        # The live row goes last, because a write moves a packed session there.
        for record in store.pack_index.of_key(key):
            if Copy.of(key, record) in target.shared:
                packed = store.packs.read(record)
                written = store.packs.write(
                    [replace(packed, session=_rest(packed.session, target))]
                )
                with store.transaction():
                    if record in store.pack_index.of_key(key):
                        store.packs.add_to_index(written)
                        store.pack_index.forget([record])
                store.packs.close_files()
        with store.transaction():
            if live := store.session(key):
                store.put_sessions([_rest(live, target)])
    store.queues.erase_replies(lambda body: _is_for(person, body))
    return notes


def _rest(session: Session, target: PurgeTarget) -> Session:
    assert target.person
    fields, mentions = jsontext.decode(_FIELDS, session.entry.narrow), Mentions(target.person)
    theirs = (name for name in _ROUTE_FIELDS if mentions.are_in([bytes(fields.get(name, b""))]))
    narrow = jsontext.patch(session.entry.narrow, dict.fromkeys([*theirs, "unseenReplies"]))
    rest = redaction.without_author(session, target.is_by_person)
    return replace(rest, entry=replace(session.entry, narrow=narrow))


class _Replies(Route, frozen=True):
    """An outbox item is one reply, and a receipt has a list of them."""

    replies: tuple[Route, ...] = ()


_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_REPLIES = msgspec.json.Decoder(_Replies)


def _is_for(person: Person, body: bytes) -> bool:
    item = jsontext.decode_leniently(_REPLIES, body)
    return any(person.is_reached_by(route.channel, route.to) for route in (item, *item.replies))


def _file_of(entry: Entry) -> tuple[str, str]:
    """The stem of the file that Node kept a session in, and the session's id."""
    name = file_names.base_name(entry.session_file or entry.session_id + file_names.TRANSCRIPT)
    return file_names.stem_of(name), entry.session_id


def erase_import_archive(store: Store, result: Purged, *, dry_run: bool) -> None:
    runs = import_archive.runs(store.location)
    if runs and (unknown_runs(store.location, store) or store.check() != "ok"):
        raise StoreError(
            f"{store.location.import_archive} may be the only copy, since {store.path} is damaged "
            "or is not the database that it went into: run `openclaw doctor --session-sqlite "
            "recover`, or `restore` to get the files back and import them again"
        )
    if runs and (problems := pack_problems(store)):
        raise StoreError(
            f"{store.location.import_archive} may be the only copy, since {problems[0]}: put a "
            "good copy there, or run `openclaw doctor --session-sqlite recover`"
        )
    for run in runs:
        result.freed_bytes += files.tree_size(run)
        if not dry_run:
            import_archive.discard(run)
    if not dry_run:
        store.set_state(tombstones.IMPORTED, None)
