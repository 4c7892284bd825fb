"""Converts Node's session entries into sessions of our store."""

from openclaw import clock, limits
from openclaw.clock import SECONDS_BELOW, read_time
from openclaw.migrate.findings import Findings
from openclaw.sessions import jsontext
from openclaw.sessions.entry import Entry
from openclaw.sessions.events import parse_event
from openclaw.store.entries import StoredEntry
from openclaw.store.types import Session, Transcript


def to_session(
    key: str, stored: StoredEntry, entry: Entry, now: int, findings: Findings
) -> Session:
    updated_at = entry.updated_at
    if not (isinstance(updated_at, int) and SECONDS_BELOW <= updated_at <= limits.TIME_MS_MAX):
        updated_at = read_time(entry.updated_at)
        if updated_at is None:
            updated_at = read_time(entry.session_started_at) or now
        if updated_at != entry.updated_at or isinstance(entry.updated_at, float):
            stored.narrow = jsontext.patch(stored.narrow, {"updatedAt": updated_at})
            found = "missing" if entry.updated_at is None else repr(entry.updated_at)[:40]
            guess = f"updatedAt is {found}, and was taken as {clock.to_iso(updated_at)}"
            findings.add("time_guessed", guess, key)
    return Session(key, updated_at, stored.flags(key, entry), stored, Transcript(entry.session_id))


def complete_times(session: Session, entry: Entry) -> None:
    """Fill in a missing start time and last interaction time, which the reset rules need."""
    if entry.session_started_at is not None and entry.last_interaction_at is not None:
        return
    if started := entry.session_started_at or _header_time(session.current):
        last_interaction = entry.last_interaction_at or started
        times = {"sessionStartedAt": started, "lastInteractionAt": last_interaction}
        session.entry.narrow = jsontext.patch(session.entry.narrow, times)


def _header_time(transcript: Transcript) -> int | None:
    block = next(iter(transcript.events.blocks()), None)
    if block is None:
        return None
    header = parse_event(block[: block.index(b"\n")])
    return read_time(header.timestamp) if header.type == "session" else None


def bare_session(key: str, transcript: Transcript, updated_at: int) -> Session:
    """A session for a transcript whose entry is gone."""
    fields = {"sessionId": transcript.session_id, "updatedAt": updated_at}
    stored = StoredEntry(jsontext.patch(b"{}", fields))
    flags = stored.flags(key, Entry(transcript.session_id))
    return Session(key, updated_at, flags, stored, transcript)
