"""`sessions compact --max-lines`: cut a transcript to its end, and archive the whole of it."""

from functools import partial
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from openclaw import clock, files
from openclaw.engine.unpacking import RestoredLabels, prepare_for_unpack, unpack
from openclaw.migrate.legacy import file_names
from openclaw.sessions import jsontext
from openclaw.sessions.events import parse_event
from openclaw.store.chunks import Generated, Stream
from openclaw.store.contract import Store
from openclaw.store.entries import StoredEntry
from openclaw.store.types import Transcript

_STALE_COUNTS = dict.fromkeys(("inputTokens", "outputTokens", "totalTokens", "totalTokensFresh"))


class Truncated(Struct, omit_defaults=True):
    ok: bool
    key: str
    compacted: bool
    kept: int | None = None
    archived: str | None = None
    reason: str | None = None


def truncate(store: Store, key: str, max_lines: int, now: int) -> Truncated:
    """The header counts as a line. The uncut transcript stays as an earlier generation too."""
    with store.snapshot():
        session = store.find(key)
        if session is None:
            return Truncated(True, key, False, reason="no session has this key")
        count = session.current.events.count()
        if count <= max_lines:
            return Truncated(True, key, False, count, reason="it is short enough")
        path = f"generation 1 of {key}"
        if not store.is_shared:  # Otherwise no other machine could purge the file.
            path = _archive(store, session.current, now)
    with store.transaction():
        if not store.get(key) and (record := store.packs.evicted(key)):
            is_taken = partial(RestoredLabels(store).is_taken, record)
            packed = store.packs.read_whole(record).session
            unpack(store, [(record, prepare_for_unpack(packed, is_taken))])
        latest = store.session(key)
        if latest is None or latest.current.session_id != session.current.session_id:
            return Truncated(True, key, False, reason="it was reset meanwhile")
        whole = replace(latest.current, ended_at=now, is_archive=True)
        lines = _last_lines(whole.events, max_lines)
        narrow = jsontext.patch(latest.entry.narrow, {**_STALE_COUNTS, "updatedAt": now})
        events = Generated(lambda: (line + b"\n" for line in lines), len(lines))
        cut = replace(latest.current, events=events, ref=None)
        entry = StoredEntry(narrow, latest.entry.bulky)
        earlier = [*latest.earlier, whole]
        truncated = replace(latest, updated_at=now, entry=entry, current=cut, earlier=earlier)
        store.put_sessions([truncated])
    return Truncated(True, key, True, len(lines), path)


def _archive(store: Store, transcript: Transcript, now: int) -> str:
    stem = file_names.sanitize(transcript.session_id)
    path = store.packs.path(f"{stem}.jsonl.bak.{clock.file_stamp(now)}.zst")
    with files.publish(path) as file:
        file.writelines(chunk.frame for chunk in transcript.events.chunks())
    return path


def _last_lines(events: Stream, max_lines: int) -> list[bytes]:
    first = next(events.lines())
    header = [first] if parse_event(first).type == "session" else []
    older = islice(events.lines_backwards(), events.count() - len(header))
    lines = list(islice(older, max_lines - len(header)))
    # A model refuses a tool's result that comes without its call.
    while lines and _is_tool_result(lines[-1]) and (line := next(older, None)):
        lines.append(line)
    return header + _relinked(lines[::-1])


def _is_tool_result(line: bytes) -> bool:
    return parse_event(line).parsed_message().get("role") == "toolResult"


def _relinked(lines: list[bytes]) -> list[bytes]:
    roots: dict[str | None, str | None] = {}  # The oldest kept ancestor of each event.
    linked = []
    for original in lines:
        event, line = parse_event(original), original
        roots[event.id] = roots.get(event.parent_id) or event.id
        if event.parent_id and event.parent_id not in roots:
            line = jsontext.join(jsontext.patch(line, {"parentId": None}), b'"parentId":null')
        if event.first_kept_entry_id and event.first_kept_entry_id not in roots:
            line = jsontext.patch(line, {"firstKeptEntryId": roots[event.id]})
        linked.append(line)
    return linked
