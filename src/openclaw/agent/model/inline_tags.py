"""Parts a model's text from the reasoning that it writes inline, however the text is split."""

import re

_NAMES = r"(?:(?:antml:|mm:)?(?:think|thinking|thought|reasoning)|antthinking|final)"
_TOKEN = re.compile(rf"`+|\n|<(/?) ?({_NAMES})(?: [^<>\n]{{0,60}})?>", re.IGNORECASE)
# The end of a piece that the next piece may turn into a tag, or into a longer run of backticks.
_UNFINISHED = re.compile(r"(?:`+|</? ?[\w:]{0,16}(?: [^<>\n]{0,60})?)\Z")
_UNFINISHED_CHARS_MAX = 80
_FENCE_TICKS = 3


class InlineTags:
    """Takes out `<think>` with its content and `<final>` without it. Code keeps its tags."""

    def __init__(self) -> None:
        self.visible: list[str] = []
        self.hidden: list[str] = []
        self.retractions = 0  # how often text that seemed visible has proved to be reasoning
        self._pending = ""
        self._ticks = 0  # the length of the run of backticks that opened the current code
        self._has_seen_tag = False
        self._opened: tuple[str, int] | None = None  # the open tag, and where its content starts

    def feed(self, piece: str) -> None:
        text = self._pending + piece
        if self._ticks or "<" in text or "`" in text:
            held = _UNFINISHED.search(text, max(0, len(text) - _UNFINISHED_CHARS_MAX))
            end = held.start() if held else len(text)
            self._pending = text[end:]
            self._scan(text[:end])
        else:
            self._add(text)

    def finish(self, *, is_whole: bool) -> None:
        self._scan(self._pending)
        self._pending = ""
        # In a whole reply, a tag that stands in a sentence and is never closed is only mentioned.
        if self._opened and is_whole and self.visible and self.visible[-1].endswith(" "):
            tag, start = self._opened
            self.visible += [tag, *self.hidden[start:]]
            del self.hidden[start:]

    def _add(self, text: str) -> None:
        if self._opened:
            self.hidden.append(text)
        elif text := text if self.visible else text.lstrip():
            self.visible.append(text)

    def _scan(self, text: str) -> None:
        start = 0
        for token in _TOKEN.finditer(text):
            if not token[2]:
                self._note_code(token[0])
            elif not self._ticks:
                self._add(text[start : token.start()])
                start = token.end()
                if token[2].lower() != "final":
                    self._note_tag(token[0], is_closing=bool(token[1]))
        self._add(text[start:])

    def _note_code(self, token: str) -> None:
        if token == "\n":
            self._ticks = self._ticks if self._ticks >= _FENCE_TICKS else 0
        elif not self._opened and self._ticks in (0, len(token)):
            self._ticks = 0 if self._ticks else len(token)

    def _note_tag(self, tag: str, *, is_closing: bool) -> None:
        if not is_closing:
            self._opened = self._opened or (tag, len(self.hidden))
        elif self._has_seen_tag:
            self._opened = None
        else:  # The chat template has written the opening tag, so all before this was reasoning.
            self.hidden += self.visible
            self.visible.clear()
            self.retractions += 1
        self._has_seen_tag = True
