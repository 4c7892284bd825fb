"""`sessions export --person`: all that one person has written and been told, in a directory."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial

import msgspec
from msgspec import Struct

from _fastcore.keys import split
from openclaw import files, limits
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.engine.rules import Rules
from openclaw.maintenance.export.media_export import write_media
from openclaw.maintenance.export.transcript_export import markdown
from openclaw.maintenance.purge.media import Media
from openclaw.maintenance.purge.person import PersonSearch
from openclaw.maintenance.purge.target import PurgeTarget
from openclaw.migrate.legacy.file_names import sanitize
from openclaw.sessions.authorship import Person
from openclaw.store import media_use
from openclaw.store.chunks import Generated, Stream
from openclaw.store.contract import Store
from openclaw.store.redaction import without_quotation
from openclaw.store.types import Session


class ExportedSession(Struct, rename="camel"):
    key: str
    agent_id: str
    is_whole: bool  # If false, others wrote there too, and only the person's part is exported.
    files: list[str]  # for each generation, oldest first, without the suffix


class PersonExport(Struct, rename="camel"):
    """It is also the directory's `manifest.json`."""

    ids: list[str]
    sessions: list[ExportedSession] = []
    media: list[str] = []
    unknown_authorship: list[str] = []


def export_person(
    config: Config,
    locations: list[Location],
    person: Person,
    output: str,
    warn: Callable[[str], None],
) -> PersonExport:
    """The directory appears whole or not at all, and only if there is a session to export."""
    rules = Rules(config)
    search, result = PersonSearch(rules, person), PersonExport(sorted(person.ids))
    with ExitStack() as stack:
        stores = {
            each: stack.enter_context(opening.with_transcripts(each, warn)) for each in locations
        }
        for store in stores.values():
            search.add(store, warn)
        targets, result.unknown_authorship = search.result()
        if not any(each.keys or each.copies or each.shared for each in targets.values()):
            return result
        directory, media = (
            stack.enter_context(files.staged_directory(output)),
            Media(config.paths.state),
        )
        writer = _Writer(directory, media, result)
        for location, store in stores.items():
            session_ids = writer.add_store(store, targets[location])
            if notes := b"\n".join(rules.workspace(location.agent_id).notes_of(session_ids)):
                writer.write(f"{sanitize(location.agent_id)}/notes.md", [notes])
        for name in sorted(writer.node_files.difference(result.media)):
            result.media.append(name)
            with open(media.paths[name], "rb") as source:
                writer.write(f"media/{name}", iter(partial(source.read, limits.MIB), b""))
        writer.write("manifest.json", [msgspec.json.format(msgspec.json.encode(result))])
    return result


class _Writer:
    def __init__(self, directory: str, media: Media, result: PersonExport) -> None:
        self._directory, self._media, self._result = directory, media, result
        self.node_files: set[str] = set()  # Their messages name these files in Node's `media`.

    def write(self, name: str, data: Iterable[bytes]) -> None:
        path = f"{self._directory}/{name}"
        files.make_directory(os.path.dirname(path))
        with files.create(path) as file:
            file.writelines(data)

    def add_store(self, store: Store, target: PurgeTarget) -> set[str]:
        """Return the ids of the transcripts that were exported whole."""
        session_ids = set[str]()
        with store.snapshot():
            for session in target.sessions(store):
                session_ids.update(each.session_id for each in session.transcripts)
                self._add(
                    store, session.key, [t.events for t in session.transcripts], is_whole=True
                )
            for session in target.shared_sessions(store):
                self._add(store, session.key, _their_parts(session, target), is_whole=False)
        return session_ids

    def _add(
        self, store: Store, key: str, generations: Iterable[Stream], *, is_whole: bool
    ) -> None:
        result, agent_id = self._result, store.location.agent_id
        stem = f"{sanitize(agent_id)}/{len(result.sessions) + 1}-{sanitize(split(key)[1])}"
        exported = ExportedSession(key, agent_id, is_whole, [])
        for number, events in enumerate(generations, 1):
            exported.files.append(name := f"{stem}-{number}")
            self.write(f"{name}.jsonl", events.blocks())
            self.write(f"{name}.md", markdown(key, events, whole_tree=True))
            self.node_files |= self._media.named_in(events.blocks())
            named = set(media_use.names_in(events.blocks())).difference(result.media)
            result.media += write_media(store, key, named, f"{self._directory}/media")
        result.sessions.append(exported)


def _their_parts(session: Session, target: PurgeTarget) -> Iterator[Stream]:
    for transcript in session.transcripts:
        marked = target.marked(session.key, transcript)
        if lines := [
            without_quotation(line, event) + b"\n" for line, event, is_theirs in marked if is_theirs
        ]:
            yield Generated(lines.copy, len(lines))
