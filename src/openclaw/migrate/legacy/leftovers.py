"""Transcripts in a sessions directory that belong to no live session."""

import os
import shutil
from collections.abc import Callable

import msgspec
from msgspec import Struct

from _fastcore.keys import normalize
from openclaw import clock, files
from openclaw.config.paths import Location
from openclaw.migrate.entries import bare_session
from openclaw.migrate.findings import Findings
from openclaw.migrate.legacy import file_names
from openclaw.migrate.legacy.named_files import is_readable_file
from openclaw.migrate.line_streams import FileStream
from openclaw.sessions import jsontext
from openclaw.store.packs import reasons
from openclaw.store.packs.format import Packed
from openclaw.store.types import Transcript

ARCHIVE_REASONS = {
    "reset": reasons.OLD_RESET,
    "deleted": reasons.OLD_DELETED,
    "bak": reasons.OLD_BACKUP,
}


class _Traced(Struct, rename="camel"):
    session_key: str = ""


_TRACED = msgspec.json.Decoder(_Traced)


def has_directory_alone(location: Location) -> bool:
    """Whether stray files can only be this store's. If not, they are left alone."""
    own = tuple(map(os.path.basename, (location.index, location.database, location.side_database)))
    return location.standard or not any(
        entry.name.endswith((".json", ".sqlite"))
        and entry.name not in own
        and not file_names.is_session_file(entry.name)
        for entry in files.scan(location.directory)
    )


def read_leftover(
    location: Location, name: str, owner_of: Callable[[str], str | None], findings: Findings
) -> Packed:
    """Read an orphan or an archive, under its former key if that can still be found."""
    path = f"{location.directory}/{name}"
    session_id = file_names.session_id_of(name).encode(errors="replace").decode()
    transcript = Transcript(session_id)
    if not name.endswith(file_names.TRAJECTORY):
        transcript.events = FileStream(path, findings, None)
    sidecar = f"{location.directory}/{file_names.stem_of(name)}{file_names.TRAJECTORY}"
    archive = file_names.parse_archive(name)
    if is_readable_file(sidecar, location) and not (archive and archive.reason == "bak"):
        transcript.trajectory = FileStream(sidecar, findings, None)
    key = owner_of(session_id) or _traced_key(transcript)
    key = key or normalize(f"agent:{location.agent_id}:recovered:{session_id}")
    if archive:
        session = bare_session(key, transcript, archive.at)
        return Packed(session, ARCHIVE_REASONS[archive.reason], archive.at)
    written_at = clock.read_time(os.stat(path).st_mtime_ns // 1_000_000) or 0
    return Packed(bare_session(key, transcript, written_at), reasons.ORPHAN, clock.now_ms())


def _traced_key(transcript: Transcript) -> str:
    first = next(transcript.trajectory.lines(), b"{}")
    return normalize(jsontext.decode_leniently(_TRACED, first).session_key)


def copy_prompts(origin: Location, target: Location) -> None:
    """Entries name long skills prompts by their hash, and the files stay beside the store."""
    for entry in files.walk(f"{origin.directory}/{file_names.PROMPTS_DIRECTORY}"):
        if entry.is_file(follow_symlinks=False) and files.is_within(entry.path, origin.directory):
            path = target.directory + entry.path.removeprefix(origin.directory)
            with open(entry.path, "rb") as original, files.publish(path) as copy:
                shutil.copyfileobj(original, copy)
