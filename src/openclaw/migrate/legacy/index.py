"""Reads `sessions.json` an entry at a time, and resumes at the next entry after damage."""

import json
import mmap
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Struct

from _fastcore import members
from openclaw import limits
from openclaw.migrate.findings import SourceError
from openclaw.migrate.line_streams import UTF16_MARKS, file_blocks
from openclaw.sessions import jsontext
from openclaw.sessions.entry import Entry, parse_entry
from openclaw.store.entries import EntrySplitter, StoredEntry

Text = mmap.mmap | bytes

_STRING = msgspec.json.Decoder(str)
_FILLER = re.compile(rb"(?:[\s,]++|//[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
_NAME = rb'"(?:[^"\\\n]|\\.){1,%d}+"\s*:' % limits.KEY_CHARS_MAX
_LIKELY_START = re.compile(rb'"agent:[^"\n]{1,%d}"\s*:\s*\{' % limits.KEY_CHARS_MAX)
_RELEASE_STEP_BYTES = 4 * limits.MIB


class IndexEntry(Struct, gc=False):
    key: str  # as it is written
    stored: StoredEntry
    entry: Entry
    start: int
    stop: int


class Damage(Struct):
    key: str | None
    problem: str


@contextmanager
def open_index(path: str) -> Iterator[Text]:
    with open(path, "rb") as file:
        head = file.read(2)
        if head in UTF16_MARKS:
            yield b"".join(file_blocks(path))
        elif head:
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text:
                yield text
        else:
            yield b""


class IndexReader:
    def __init__(self, text: Text, path: str) -> None:
        self._text, self._path = text, path
        self.size = len(text)
        self._splitter = EntrySplitter()
        self._position = self._released = 0
        self.damage: list[Damage] = []
        self.is_complete = True  # valid JSON from end to end, even if some entries are unusable

    def entries(self) -> Iterator[IndexEntry]:
        """The entries that `skip_entries` has not passed."""
        position = self._position or self._first_position()
        while position >= 0:
            if found := self._entry_at(position):
                yield found
                position = found.stop
            else:
                position = self._recover(position)
            self._release(position)

    def _release(self, position: int) -> None:
        if isinstance(self._text, mmap.mmap) and position - self._released > _RELEASE_STEP_BYTES:
            self._text.madvise(mmap.MADV_DONTNEED)  # Otherwise the pages read count as our memory.
            self._released = position

    def _opening(self) -> int:
        return self._skip(len(BOM_UTF8) if self._text[:3] == BOM_UTF8 else 0)

    def _first_position(self) -> int:
        position = self._opening()
        if self._text[position : position + 1] == b"{":
            return position + 1
        if self._text[position : position + 1] == b"[":
            raise SourceError("store_not_object", f"{self._path} holds a list, not {{key: entry}}")
        self._note_damage(position, "does not start like a JSON object")
        return self._resume(position)

    def likely_starts(self, distance: int) -> list[int]:
        """Where the first entry starts, and places about this far apart that look like a start."""
        position = self._opening()
        if self._text[position : position + 1] != b"{":
            return []
        self._position, starts = position + 1, [position + 1]
        while found := _LIKELY_START.search(self._text, starts[-1] + distance):
            starts.append(found.start())
            self._release(found.start())
        self._released = 0
        return starts

    def sound_entries(self, position: int, stop: int) -> Iterator[IndexEntry]:
        """The entries that start before `stop`, up to any that is damaged or had to be mended."""
        self._release(position)
        while (found := self._entry_at(position)) and found.start < stop and not self.damage:
            yield found
            position = found.stop

    def skip_entries(self, start: int, stop: int) -> bool:
        """Pass entries that were read elsewhere. Refuse unless they are the next ones."""
        if is_next := start == self._position or self._skip(self._position) == start:
            self._position = stop
            self._release(stop)
        return is_next

    def _skip(self, position: int) -> int:
        filler = _FILLER.match(self._text, position)
        return filler.end() if filler else position

    def _entry_at(self, position: int) -> IndexEntry | None:
        span = members.member_at(self._text, position, position + limits.ENTRY_BYTES_MAX)
        if span is None:
            return None
        start, name_stop, value_start, stop = span
        name, value = self._text[start:name_stop], self._text[value_start:stop]
        try:
            key = jsontext.decode(_STRING, name)
            stored = self._splitter.split(value)
            entry = parse_entry(stored.narrow)
        except jsontext.UNREADABLE:
            if not (mended := self._mend(name, value)):
                return None
            key, stored, entry = mended
        if not _is_entry(key, entry) or self._swallows_others(value, stop):
            return None
        return IndexEntry(key, stored, entry, start, stop)

    def _mend(self, name: bytes, value: bytes) -> tuple[str, StoredEntry, Entry] | None:
        """Parse an entry that was edited by hand: comments, a trailing comma, another encoding."""
        import pyjson5  # a healthy store does not pay for the import

        member = b"%b:%b" % (name, value)
        text = jsontext.mend(member).decode(errors="replace")
        try:
            ((key, fields),) = pyjson5.decode(f"{{{text}}}", maxdepth=500).items()
            data = msgspec.json.encode(fields)
            stored = self._splitter.split(data)
        except (pyjson5.Json5Exception, *jsontext.UNREADABLE):
            return None
        entry = parse_entry(stored.narrow)
        if text.encode() != jsontext.mend(member) and _is_entry(key, entry):
            self.damage.append(Damage(key, "its bytes that are not UTF-8 became U+FFFD"))
        return key, stored, entry

    def _swallows_others(self, value: bytes, stop: int) -> bool:
        """Whether an entry lost its closing brace, and so runs on over all later entries."""
        return (
            len(self._text) - stop < 8
            and b"}" not in self._text[stop:]
            and bool(re.search(rb'"agent:[^"]*"\s*:\s*\{', value))
        )

    def _recover(self, position: int) -> int:
        """Where to go on when there is no entry at a position; -1 at the end."""
        text = self._text
        start = self._skip(position)
        if text[start : start + 1] == b"}" and self._skip(start + 1) == len(text):
            return -1
        if start > position and self._entry_at(start):
            return start
        span = members.member_at(text, start, start + limits.ENTRY_BYTES_MAX)
        if span and not self._swallows_others(text[span[2] : span[3]], span[3]):
            with suppress(*jsontext.UNREADABLE):
                ((key, _),) = json.loads(b"{%b}" % text[span[0] : span[3]]).items()
                self.damage.append(Damage(key, "is no entry with a sessionId, and was skipped"))
                return span[3]
        self._note_damage(start, "is cut short" if start == len(text) else "is damaged")
        return self._resume(start + 1)

    def _note_damage(self, position: int, problem: str) -> None:
        self.is_complete = False
        name = re.compile(_NAME).match(self._text, position)
        key = name[0].rpartition(b'"')[0][1:].decode(errors="replace") if name else None
        self.damage.append(Damage(key, f"{problem} at byte {position}"))
        if len(self.damage) > limits.DAMAGED_PLACES_MAX:
            raise self._too_damaged()

    def _resume(self, position: int) -> int:
        candidate = re.compile(_NAME + rb"\s*\{")
        for _ in range(limits.DAMAGED_PLACES_MAX):
            match = candidate.search(self._text, position)
            if match is None:
                return -1
            start, position = match.start(), match.start() + 1
            if self._entry_at(start):
                return start
            if match[0].startswith(b'"agent:'):
                self._note_damage(start, "is damaged")
        raise self._too_damaged()

    def _too_damaged(self) -> SourceError:
        return SourceError(
            "store_unreadable",
            f"{self._path} is damaged in over {limits.DAMAGED_PLACES_MAX} places: put a copy there",
        )


def _is_entry(key: str, entry: Entry) -> bool:
    """Objects inside an entry can have a sessionId too, but no session key or `updatedAt`."""
    if not entry.session_id or not key.strip() or len(key) > limits.KEY_CHARS_MAX:
        return False
    return ":" in key or entry.updated_at is not None or key in ("global", "unknown", "main")
