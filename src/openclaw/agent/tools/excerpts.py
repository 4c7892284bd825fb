"""Messages as a tool shows them: short, and without secrets, images or reasoning."""

from collections.abc import Iterable, Iterator
from typing import Any

from openclaw.sessions.events import Event
from openclaw.sessions.message_text import message_text
from openclaw.sessions.passages import passage_of
from openclaw.sessions.redaction import Redactor

_TEXT_CHARS_MAX = 4000
_SECRET_CHARS_MAX = 4096  # Redaction reads this far past a cut, to catch a secret that spans it.

redact = Redactor({}).clean


def clean(text: str, chars_max: int) -> str:
    shown: str = redact(text[: chars_max + _SECRET_CHARS_MAX])
    return shown if len(shown) <= chars_max else shown[: chars_max - 1] + "…"


class Excerpts:
    def __init__(self, *, with_tools: bool) -> None:
        self.has_cut = self.has_redacted = False
        self._with_tools = with_tools

    def of(self, events: Iterable[Event]) -> Iterator[dict[str, Any]]:
        for event in events:
            if self._with_tools and (passage := passage_of(event)):
                role, text = passage.speaker, passage.text
            elif (message := message_text(event)) and message.text:
                role, text = message.role, message.text
            else:
                continue
            shown = clean(text, _TEXT_CHARS_MAX)
            self.has_cut |= len(text) > _TEXT_CHARS_MAX
            self.has_redacted |= not text.startswith(shown.removesuffix("…"))
            yield {"id": event.id, "role": role, "timestamp": event.timestamp, "content": shown}
