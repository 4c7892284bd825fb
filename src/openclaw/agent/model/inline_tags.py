"""Parts a model's text from the reasoning that it writes inline, however the text is split."""

import re

_NAMES = r"(?:(?:antml:|mm:)?(?:think|thinking|thought|reasoning)|antthinking|final)"
_TOKEN = re.compile(rf"`+|~{{3,}}|\n|<(/?) ?({_NAMES})(?: [^<>\n]{{0,60}})?>", re.IGNORECASE)
# The end of a piece that the next piece may turn into a tag, or into a longer fence.
_UNFINISHED = re.compile(r"(?:`+|~+|</? ?[\w:]{0,16}(?: [^<>\n]{0,60})?)\Z")
_SPECIAL = re.compile("[<`~]")
_UNFINISHED_CHARS_MAX = 80
_FENCE_CHARS = 3


class InlineTags:
    """Takes out `<think>` with its content and `<final>` without it. Code keeps its tags."""

    def __init__(self, *, is_json: bool = False) -> None:
        """JSON may have a tag in a string, so there only reasoning before it is taken out."""
        self.visible: list[str] = []
        self.hidden: list[str] = []
        self.retractions = 0  # how often text that seemed visible has proved to be reasoning
        self._is_json = is_json
        self._pending = self._last_char = ""
        self._code = ""  # the backticks or tildes that opened the current code
        self._has_seen_tag = False
        self._depth = 0
        self._opened = "", 0  # the outermost open tag, and where its content starts

    def feed(self, piece: str) -> None:
        text = self._pending + piece
        if self._code or _SPECIAL.search(text):
            held = _UNFINISHED.search(text, max(0, len(text) - _UNFINISHED_CHARS_MAX))
            end = held.start() if held else len(text)
            text, self._pending = text[:end], text[end:]
            self._scan(text)
        else:
            self._add(text)
        self._last_char = text[-1:] or self._last_char

    def finish(self, *, is_whole: bool) -> None:
        self._scan(self._pending)
        self._pending, (tag, start) = "", self._opened
        rest = "".join(self.hidden[start:])
        # In a whole reply, a tag that is a word of a sentence and is never closed is mentioned.
        is_word = self.visible and self.visible[-1].endswith(" ") and rest[:1] in " .,;:)"
        if self._depth and is_whole and is_word:
            self.visible += (tag, rest)
            del self.hidden[start:]

    def hide_all(self) -> None:
        self.hidden += self.visible
        self.visible.clear()
        self.retractions += 1

    def _add(self, text: str) -> None:
        if self._depth:
            self.hidden.append(text)
        elif text := text if self.visible else text.lstrip():
            self.visible.append(text)

    def _scan(self, text: str) -> None:
        start = 0
        for token in _TOKEN.finditer(text):
            if not token[2]:
                self._note_code(
                    token[0], text[token.start() - 1 : token.start()] or self._last_char
                )
            elif not self._code:
                self._add(text[start : token.start()])
                start = token.start()
                if not (self._is_json and self.visible and self.visible[0][0] in "{["):
                    start = token.end()
                    if token[2].lower() != "final":
                        self._note_tag(token[0], is_closing=bool(token[1]))
        self._add(text[start:])

    def _note_code(self, token: str, char_before: str) -> None:
        is_fence = len(self._code) >= _FENCE_CHARS
        if token == "\n":
            self._code = self._code if is_fence else ""
        elif self._code:
            if token == self._code or (is_fence and token.startswith(self._code)):
                self._code = ""
        elif not (self._depth or (token == "`" and char_before.isalnum())):  # As in "it`s".
            self._code = token

    def _note_tag(self, tag: str, *, is_closing: bool) -> None:
        if not is_closing:
            self._opened = self._opened if self._depth else (tag, len(self.hidden))
            self._depth += 1
        elif self._has_seen_tag:
            self._depth = max(0, self._depth - 1)
        else:  # The chat template has written the opening tag, so all before this was reasoning.
            self.hide_all()
        self._has_seen_tag = True


def without_reasoning(text: str) -> str:
    if "<" not in text:
        return text
    tags = InlineTags()
    tags.feed(text)
    tags.finish(is_whole=True)
    return "".join(tags.visible)
