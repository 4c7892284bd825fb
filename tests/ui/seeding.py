"""Sessions written straight into a store, for the page's tests, benchmark and picture."""

from itertools import count

from msgspec.structs import replace

from openclaw import clock
from openclaw.batching import batched
from openclaw.config.loading import standard_location
from openclaw.engine import opening
from openclaw.sessions.entry import parse_entry
from openclaw.store.chunks import Sealed, reblock, seal
from openclaw.store.entries import StoredEntry
from openclaw.store.types import Session, Transcript
from tests.support import DAY, encode, entry, joined

_ids = count()


def said(role, content, **fields):
    return {"type": "message", "message": {"role": role, "content": content, **fields}}


def talk(*texts):
    return [said(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]


def tool_use(name, arguments, result, is_error=False):
    call_id = f"call{next(_ids)}"
    call = {"type": "toolCall", "id": call_id, "name": name, "arguments": arguments}
    answer = [{"type": "text", "text": result}]
    return [
        said("assistant", [call]),
        said("toolResult", answer, toolCallId=call_id, toolName=name, isError=is_error),
    ]


def stream(events, at=0):
    """Each event follows the one before, unless it names another parent."""
    time = clock.to_iso(at)
    lines = [encode({"type": "session", "version": 3, "timestamp": time})] + [
        encode({"id": f"e{n}", "parentId": f"e{n - 1}" if n else None, "timestamp": time} | event)
        for n, event in enumerate(events)
    ]
    return Sealed([seal(block) for block in reblock([joined(lines)])])


def session(rest, events=None, days_old=0.0, agent="main", earlier=(), **fields):
    """`events` may be a stream. `earlier` holds the events of each earlier generation."""
    key, session_id = f"agent:{agent}:{rest}", f"id{next(_ids)}"
    at = clock.now_ms() - int(days_old * DAY)
    events = talk(f"about {rest}") if events is None else events
    stored = StoredEntry(entry(session_id, at, **fields))
    return Session(
        key,
        at,
        stored.flags(key, parse_entry(stored.narrow)),
        stored,
        Transcript(session_id, stream(events, at) if isinstance(events, list) else events),
        [Transcript(f"id{next(_ids)}", stream(old, at), ended_at=at) for old in earlier],
    )


def seed(site, sessions, agent="main", url=""):
    location = replace(standard_location(str(site.state), agent), url=url or site.url)
    with opening.for_writing(location, print) as store:
        for batch in batched(sessions, 20_000):
            store.put_sessions(batch)
