"""Writes sessions in the layout of 2026.7.1, so that a user can go back to any Node release."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, filterfalse

import msgspec

from _fastcore import keys
from openclaw import clock, files
from openclaw.batching import batched
from openclaw.config.loading import Config, standard_location
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.maintenance.export.media_export import write_media
from openclaw.maintenance.removals import packed_count, session_records
from openclaw.migrate.legacy import file_names
from openclaw.migrate.legacy.leftovers import copy_prompts
from openclaw.sessions import jsontext
from openclaw.sessions.entry import parse_entry
from openclaw.sessions.lifecycle import NO_RUN
from openclaw.store.chunks import Stream
from openclaw.store.contract import Store
from openclaw.store.locating import is_blank
from openclaw.store.packs import reasons
from openclaw.store.types import Query, Session, Transcript

_ARCHIVE_KINDS = {reasons.OLD_RESET: "reset", reasons.OLD_BACKUP: "bak"}


def export_state(
    config: Config,
    locations: Sequence[Location],
    output: str,
    is_wanted: Callable[[str], bool],
    warn: opening.Warn,
    start: Callable[[str, int], None] = lambda _agent, _sessions: None,
    advance: Callable[[int], None] = lambda _sessions: None,
) -> tuple[int, int]:
    """Write a new state directory, and return its counts of sessions and of archives."""
    sessions = archives = 0
    with files.staged_directory(output) as staging:
        stores = list(filterfalse(is_blank, locations))
        agents = [location.agent_id for location in locations]
        for location in stores:
            sharers = _sharers(config, location, stores)
            with opening.for_export(location, warn) as store, store.packs:
                for agent in (location.agent_id, *sharers):
                    owns = partial(_is_agents_key, agent, location.agent_id, sharers, is_wanted)
                    target = standard_location(staging, agent)
                    final = standard_location(output, agent)
                    start(agent, store.count(Query()) + packed_count(store))
                    writer = _LegacyWriter(target.directory, final.directory, advance)
                    writer.write(store, owns, warn)
                    copy_prompts(location, target)
                    referring = {row[0] for row in store.side_table("media_refs")}
                    for key in filter(owns, referring):
                        write_media(store, key, store.media.names(key), f"{staging}/media/inbound")
                    sessions, archives = sessions + writer.sessions, archives + writer.archives
            agents += sharers
        # The config gets only the roster: an export may be shared, and a full config has secrets.
        default = config.settings.default_agent
        agent_ids = dict.fromkeys([default, *agents])
        roster = [{"id": agent, "default": agent == default} for agent in agent_ids]
        with files.create(f"{staging}/openclaw.json") as file:
            file.write(msgspec.json.format(msgspec.json.encode({"agents": {"list": roster}})))
    return sessions, archives


def _sharers(config: Config, location: Location, stores: Sequence[Location]) -> list[str]:
    """The other agents whose sessions are in this store, and in no other that is exported."""
    exported = {each.agent_id for each in stores}
    others = (agent for agent in config.settings.roster if agent not in exported)
    return [agent for agent in others if config.location(agent).database == location.database]


def _is_agents_key(
    agent: str, owner: str, sharers: Sequence[str], is_wanted: Callable[[str], bool], key: str
) -> bool:
    """The export has a store for each agent. A key that names no sharer goes to the owner."""
    named = keys.split(key)[0]
    return (named if named in sharers else owner) == agent and is_wanted(key)


class _LegacyWriter:
    def __init__(self, directory: str, final: str, advance: Callable[[int], None]) -> None:
        """Files are written to `directory`, which will be renamed to `final`."""
        self._directory, self._final = directory, final
        self._advance = advance
        self._shared: dict[int, str] = {}
        self.sessions = self.archives = 0

    def write(self, store: Store, is_wanted: Callable[[str], bool], warn: opening.Warn) -> None:
        """Live sessions go into the index. Those in packs become archives, as Node keeps them."""
        files.make_directory(self._directory)
        with store.snapshot():
            with files.create(f"{self._directory}/sessions.json") as index:
                index.write(b"{")
                batches = map(store.sessions, batched(store.columns().ids))
                for session in chain.from_iterable(batches):
                    if is_wanted(session.key):
                        key, entry = msgspec.json.encode(session.key), self._session(session, store)
                        index.write(b"%b\n  %b: %b" % (b"," if self.sessions else b"", key, entry))
                        self.sessions += 1
                    self._advance(1)
                index.write(b"\n}\n")
            for pack in store.pack_index.packs():
                wanted = (each for each in session_records(store, pack.id) if is_wanted(each.key))
                for record, packed in store.packs.readable(wanted, warn):
                    kind = _ARCHIVE_KINDS.get(record.reason, "deleted")
                    for transcript in packed.session.transcripts:
                        self._archive(transcript, kind, record.removed_at)
                    self._advance(1)
                store.packs.close_files()

    def _session(self, session: Session, store: Store) -> bytes:
        entry, current = session.entry.whole(), session.current
        parsed = parse_entry(session.entry.narrow)
        named = parsed.session_file
        if parsed.resumable_turn:  # An import of this export must not go on with the turn.
            entry = jsontext.patch(entry, NO_RUN)
        usual = current.session_id + file_names.TRANSCRIPT
        name = self._shared.get(current.ref or 0)
        if name is None:
            wanted = file_names.base_name(named or "")
            name = self._transcript(current, wanted if wanted.endswith(".jsonl") else usual)
            if current.ref and len(store.keys_using(current.session_id)) > 1:
                self._shared[current.ref] = name
        for old in session.earlier:
            plain = file_names.sanitize(old.session_id + file_names.TRANSCRIPT)
            if old.is_archive or os.path.exists(f"{self._directory}/{plain}"):
                self._archive(old, "reset", old.ended_at)
            else:
                self._transcript(old, plain)
        # Node would follow an old absolute path back into the original state directory.
        if (named or usual) != name:
            return jsontext.patch(entry, {"sessionFile": f"{self._final}/{name}"})
        return entry

    def _transcript(self, transcript: Transcript, wanted: str) -> str:
        stem = file_names.sanitize(wanted).removesuffix(file_names.TRANSCRIPT)
        while os.path.exists(f"{self._directory}/{stem}{file_names.TRANSCRIPT}"):
            stem += "-1"
        self._write(stem + file_names.TRANSCRIPT, transcript.events)
        self._write(stem + file_names.TRAJECTORY, transcript.trajectory)
        return stem + file_names.TRANSCRIPT

    def _archive(self, transcript: Transcript, kind: str, at: int) -> None:
        stem = file_names.sanitize(transcript.session_id)
        while os.path.exists(f"{self._directory}/{stem}.jsonl.{kind}.{clock.file_stamp(at)}"):
            at += 1
        if self._write(f"{stem}.jsonl.{kind}.{clock.file_stamp(at)}", transcript.events):
            self.archives += 1
        if not os.path.exists(f"{self._directory}/{stem}{file_names.TRAJECTORY}"):
            self._write(stem + file_names.TRAJECTORY, transcript.trajectory)

    def _write(self, name: str, stream: Stream) -> bool:
        blocks = iter(stream.blocks())
        first = next(blocks, None)
        if first is not None:
            with files.create(f"{self._directory}/{name}") as file:
                file.writelines(chain([first], blocks))
        return first is not None
