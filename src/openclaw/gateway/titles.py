"""The titles of sessions whose keys say nothing, and the filter that finds a row by its words."""

import re
from collections.abc import Callable, Iterable
from itertools import islice

from _fastcore import flags
from _fastcore.keys import fold, split
from openclaw.config.settings import Settings
from openclaw.sessions.entry import Entry, Row
from openclaw.sessions.events import parse_event
from openclaw.sessions.keys import is_main
from openclaw.sessions.message_text import message_text
from openclaw.store.contract import Store
from openclaw.store.types import Transcript

THREAD = ":dashboard:"  # in the key of a thread that was started on the page
_TITLE_CHARS, _TITLE_EVENTS_MAX = 60, 10


def title_of(settings: Settings, key: str, transcripts: Callable[[], Iterable[Transcript]]) -> str:
    """A thread is named after its very first words, so that a reset does not rename it."""
    if THREAD not in key:
        return "Main session" if key != "global" and is_main(settings, key) else ""
    lines = (
        line
        for each in transcripts()
        for line in islice(each.events.lines_from(0), _TITLE_EVENTS_MAX)
    )
    for message in filter(None, map(message_text, map(parse_event, lines))):
        if words := " ".join(message.text[: 4 * _TITLE_CHARS].split()):
            return words[: _TITLE_CHARS - 1] + "…" if len(words) > _TITLE_CHARS else words
    found = re.fullmatch(r"dashboard:(incognito-)?([0-9a-f]{4})[0-9a-f-]{32}", split(key)[1])
    return f"{'Incognito thread' if found[1] else 'Thread'} {found[2]}" if found else ""


def stored_title(settings: Settings, store: Store, row: Row) -> str:
    def transcripts() -> list[Transcript]:
        if row.flags & flags.HAS_LINEAGE and (session := store.session(row.key)):
            return session.transcripts
        return [Transcript("", head.events)] if (head := store.head(row.key)) else []

    return title_of(settings, row.key, transcripts)


class TextFilter:
    def __init__(self, text: str) -> None:
        self._needle = fold(text)
        # Candidates are picked out by the longest part that no case rule or JSON escape can change.
        self.plain = max(re.findall(r"[a-z0-9 :_.@-]+", self._needle), key=len, default="")

    def is_in(self, *texts: str | None) -> bool:
        return any(text and self._needle in text.lower() for text in texts)

    def fits(self, key: str, entry: Entry, title: Callable[[], str]) -> bool:
        return self.is_in(key, entry.label, entry.display_name, entry.session_id) or self.is_in(
            title()
        )
