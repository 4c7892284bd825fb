"""Gets every intact event out of damaged lines, with its bytes as they were."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator

import msgspec

from _fastcore import jsonl, members
from openclaw import limits
from openclaw.migrate.findings import Findings
from openclaw.sessions import jsontext
from openclaw.sessions.events import TREE_TYPES, count_events, parse_event

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_OBJECT_START = re.compile(rb'\{\s*"')
_COMMENT = re.compile(rb'(#|//)[^"}]*')
_PUNCTUATION = b" \t\r\n,[]"
# Objects nest, so a search reads damaged text more than once. This limits how often.
_SEARCH_PASSES_MAX = 64
_LINES_NAMED_MAX = 10


class Salvage:
    """One pass over one transcript."""

    def __init__(self) -> None:
        self._seen = jsonl.Seen()
        self._line = 0
        self._damaged: list[int] = []
        self._recoded: list[int] = []
        self._torn = False
        self._repeats = 0

    def clean(self, blocks: Iterable[bytes]) -> Iterator[tuple[bytes, int, int]]:
        """Blocks of sound lines, each with its count of events and of messages."""
        for raw in blocks:
            try:
                block, counts = raw, _count_sound(raw)
                self._line += counts[0]
            except jsontext.UNREADABLE:
                block = b"".join([line + b"\n" for line in self._sound_lines(raw)])
                counts = count_events(block)
            if repeated := self._seen.add_lines(block):
                block = self._without(block, set(repeated))
                counts = count_events(block)
            if block:
                yield block, *counts

    def _without(self, block: bytes, repeated: set[int]) -> bytes:
        kept = []
        for position, line in enumerate(jsonl.split(block)):
            # With neither an id nor a time, the same words may really have been said twice.
            if position in repeated and ((event := parse_event(line)).id or event.timestamp):
                self._repeats += 1
            else:
                kept.append(line + b"\n")
        return b"".join(kept)

    def _sound_lines(self, block: bytes) -> Iterator[bytes]:
        bad: list[bytes] = []
        for raw in block.splitlines():
            self._line += 1
            line = self._as_utf8(raw.removeprefix(BOM_UTF8).strip(b" \t"))
            if not line or _COMMENT.fullmatch(line):
                continue
            if _is_object(line):
                yield from self._search(bad, self._line - len(bad))
                bad = []
                yield line
            else:
                bad.append(line)
        damaged_before = len(self._damaged)
        yield from self._search(bad, self._line - len(bad) + 1)
        is_cut_short = len(bad) == 1 and not block.endswith(b"\n") and b"\0" not in bad[0]
        if is_cut_short and len(self._damaged) > damaged_before:
            self._damaged.pop()
            self._torn = True

    def _as_utf8(self, line: bytes) -> bytes:
        text = line if line.isascii() else line.decode(errors="replace").encode()
        if text != line:
            self._recoded.append(self._line)
        return text

    def _search(self, lines: list[bytes], first_line: int) -> Iterator[bytes]:
        """Find whole events in invalid lines, as left by a torn write, a gap or reformatting."""
        text = b"\n".join(lines)
        budget = _SEARCH_PASSES_MAX * len(text)
        position = consumed = 0
        lost = False
        while budget > 0 and (match := _OBJECT_START.search(text, position)):
            start = match.start()
            stop = members.value_end(text, start, len(text))
            budget -= (stop if stop > 0 else len(text)) - start
            position = start + 1
            if stop > 0 and not _is_field_value(text, start, stop) and _is_event(text[start:stop]):
                lost = lost or bool(text[consumed:start].strip(_PUNCTUATION))
                position = consumed = stop
                event = text[start:stop]
                yield members.minify(event) if b"\n" in event else event
        if lost or text[consumed:].strip(_PUNCTUATION) or (lines and not consumed):
            self._damaged += range(first_line, first_line + len(lines))

    def report(self, findings: Findings, name: str, key: str | None) -> None:
        if self._damaged:
            problem = f"{name}: damaged text at {_numbered(self._damaged)} was skipped"
            findings.add("transcript_malformed", problem, key)
        if self._recoded:
            lines = _numbered(self._recoded)
            problem = f"{name}: bytes that are not UTF-8 at {lines} became U+FFFD"
            findings.add("transcript_malformed", problem, key)
        if self._torn:
            findings.add("transcript_torn", f"{name}: its last line is cut short", key)
        if self._repeats:
            problem = f"{name}: {self._repeats} repeated events were taken once"
            findings.add("transcript_repeated", problem, key)


def _numbered(lines: list[int]) -> str:
    more = f" and {len(lines) - _LINES_NAMED_MAX} more" if len(lines) > _LINES_NAMED_MAX else ""
    noun = "lines" if len(lines) > 1 else "line"
    return f"{noun} {', '.join(map(str, lines[:_LINES_NAMED_MAX]))}{more}"


def _count_sound(block: bytes) -> tuple[int, int]:
    if members.has_deeper_line(block, limits.STORED_DEPTH_MAX):
        raise ValueError("an event nests too deep")
    return count_events(block)


def _is_object(line: bytes) -> bool:
    try:
        _count_sound(line + b"\n")
    except jsontext.UNREADABLE:
        return False
    return True


def _is_field_value(text: bytes, start: int, stop: int) -> bool:
    after_name = text[max(0, start - 8) : start].rstrip().endswith(b":")
    return after_name and text[stop : stop + 64].lstrip()[:1] in (b",", b"}")


def _is_event(text: bytes) -> bool:
    """This test is stricter than `_is_object`, because parts of a damaged event are objects too."""
    try:
        jsontext.refuse_if_deep(text, limits.STORED_DEPTH_MAX)
        fields = jsontext.decode(_FIELDS, text)
    except jsontext.UNREADABLE:
        return False
    kind = bytes(fields.get("type", b"")).decode().strip('"')
    if "timestamp" in fields and (kind in TREE_TYPES or kind == "session"):
        return True
    return bool(kind) and ("parentId" in fields or "traceSchema" in fields)
