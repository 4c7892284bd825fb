"""The words with which a model says that nothing is to be sent."""

import re

_ACKNOWLEDGEMENT_CHARS_MAX = 300
_EDGE_CHARS = 200  # A word is looked for only this near to either end.
_MARK = r"(?:[*_`~]{1,3}|</?[a-z]{1,6}>)"  # Markdown's or HTML's emphasis
_SILENT = "(?:NO_REPLY|REPLY_SKIP|ANNOUNCE_SKIP)"

_ANY_WORD = re.compile(rf"{_SILENT}|HEARTBEAT_OK|\[\[", re.I)
_ONLY_SILENT = re.compile(
    rf"""(?:\{{\s*"action")?(?:(?:</?\w+>|[\W_])*+{_SILENT})+(?:</\w+>|[\W_])*""", re.I
)
# With only a space after it, the word is the subject of a sentence, and stays.
_SILENT_FIRST = re.compile(
    rf"(?:{_MARK}*(?i:{_SILENT})[.!]?{_MARK}*[ \t]*\r?\n\s*|NO_REPLY(?=[^\W_]))+"
)
_SILENT_LAST = re.compile(
    rf"(?:(?:\s|\*)\**{_SILENT}\**|\n{_MARK}*{_SILENT}(?:{_MARK}|[.!])*)+\Z", re.I
)
_OK_FIRST = re.compile(
    rf"(?:{_MARK}*HEARTBEAT_OK(?:{_MARK}|[.!,:;—–])*(?: +[—–-] )?(?:\s*\b|\s+|\Z))+", re.I
)
_OK_LAST = re.compile(rf"(?:\s*{_MARK}*HEARTBEAT_OK{_MARK}*\W{{0,4}}?)+\Z", re.I)
# Node had its models write these, and a model copies them from an imported transcript.
_DIRECTIVE = re.compile(r"\[\[ ?(?:reply_to_current|reply_to ?:[^\]\n]{1,80}|audio_as_voice) ?\]\]")


def to_deliver(text: str, *, is_background: bool = False) -> str:
    """The text to send to a chat, which is empty if the model has chosen to say nothing.

    In the background, a few words beside HEARTBEAT_OK are part of the acknowledgement.
    """
    if not _ANY_WORD.search(text):
        return text.strip()
    text = _DIRECTIVE.sub("", text).strip()
    if len(text) <= _EDGE_CHARS and _ONLY_SILENT.fullmatch(text):
        return ""
    text = _without_edges(text, _SILENT_FIRST, _SILENT_LAST)
    rest = _without_edges(text, _OK_FIRST, _OK_LAST)
    if rest == text:
        return text
    is_acknowledgement = is_background and len(rest) <= _ACKNOWLEDGEMENT_CHARS_MAX
    return "" if is_acknowledgement or not any(map(str.isalnum, rest)) else rest


def _without_edges(text: str, first: re.Pattern[str], last: re.Pattern[str]) -> str:
    if found := first.match(text[:_EDGE_CHARS]):
        text = text[found.end() :]
    if found := last.search(text, max(0, len(text) - _EDGE_CHARS)):
        text = text[: found.start()]
    return text.strip()
