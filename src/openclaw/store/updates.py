"""What a write does to a session, whichever store holds it."""

from collections.abc import Sequence

from _fastcore.keys import normalize
from openclaw import limits
from openclaw.errors import InvalidInputError, NotFoundError
from openclaw.sessions import jsontext
from openclaw.sessions.entry import parse_entry
from openclaw.sessions.events import count_events
from openclaw.store.entries import EntrySplitter
from openclaw.store.types import Head, Session, Transcript, Update


def with_entry(old: Session | None, key: str, data: bytes, splitter: EntrySplitter) -> Session:
    if not 0 < len(key) <= limits.KEY_CHARS_MAX or key != normalize(key):
        raise InvalidInputError(f"{key[:80]!r} is not a normalised session key")
    if len(data) > limits.ENTRY_BYTES_MAX:
        raise InvalidInputError(f"an entry has at most {limits.ENTRY_BYTES_MAX >> 20} MiB")
    try:
        stored = splitter.split(data)
        entry = parse_entry(stored.narrow)
    except jsontext.UNREADABLE as error:
        raise InvalidInputError(f"an entry must be a JSON object: {error}") from None
    at = entry.updated_at
    if not entry.session_id or not isinstance(at, int) or not 0 <= at <= limits.TIME_MS_MAX:
        raise InvalidInputError("an entry needs a sessionId, and updatedAt in epoch milliseconds")
    session = Session(key, at, stored.flags(key, entry), stored, Transcript(entry.session_id))
    if old and old.current.session_id == entry.session_id:
        session.current, session.earlier = old.current, old.earlier
    elif old:
        old.current.ended_at, old.current.is_archive = at, True
        session.earlier = old.transcripts
    return session


def with_lines(head: Head | None, key: str, lines: Sequence[bytes]) -> Update:
    if head is None:
        raise NotFoundError(f"no session has the key {key}")
    if max(map(len, lines), default=0) > limits.EVENT_BYTES_MAX:
        raise InvalidInputError(f"an event has at most {limits.EVENT_BYTES_MAX >> 20} MiB")
    block = b"\n".join([*lines, b""])
    try:
        events, messages = count_events(block)
    except jsontext.UNREADABLE as error:
        raise InvalidInputError(f"an event must be one line of JSON: {error}") from None
    return Update(
        head, head.entry, head.updated_at, head.flags, None, block, events, messages, None
    )
