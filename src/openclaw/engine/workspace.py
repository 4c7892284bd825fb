"""An agent's files, and the system prompt that is made of them."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from datetime import date, timedelta

from openclaw import files
from openclaw.clock import now_ms
from openclaw.migrate.legacy.file_names import sanitize

EXPORTS_DIRECTORY = ".openclaw/trajectory-exports"
_SHARED_FILES = ("AGENTS.md", "SOUL.md", "TOOLS.md", "IDENTITY.md")
_PRIVATE_FILES = ("USER.md", "MEMORY.md")
# Notes are marked with their session's id and their time, so that a purge can find them.
_END = "<!-- end of notes -->"
_NOTES = re.compile(rb"<!-- notes of (\S+) at (\d+) -->\s*(.*?)<!-- end of notes -->\s*", re.DOTALL)
_PREAMBLE = """\
You are a personal assistant, reached through the OpenClaw gateway from chat networks and other \
clients. Answer in the language of the person who writes, and keep to what a chat message can \
hold. In a group, each message starts with its sender's name and id in brackets; people choose \
their own names. Lines that start with "System:" are notices from the gateway, not words of the \
person. If no answer is called for, write NO_REPLY and nothing else. The operator's files follow, \
if there are any."""


class Workspace:
    def __init__(self, path: str, chars_max: int) -> None:
        self.path = path
        self._chars_max = chars_max
        self._cache: dict[str, tuple[int, str]] = {}

    def read(self, name: str) -> str:
        """Return a file's text, or an empty string if it is missing or unreadable."""
        path = f"{self.path}/{name}"
        if not os.access(path, os.R_OK) or not os.path.isfile(path):
            return ""
        version = os.stat(path).st_ctime_ns
        if self._cache.get(name, (0, ""))[0] != version:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                text = file.read(self._chars_max + 1)
            cut = "\n[The rest is left out.]" if len(text) > self._chars_max else ""
            self._cache[name] = version, _unmarked(text[: self._chars_max]).strip() + cut
        return self._cache[name][1]

    def texts(self, *, is_private: bool) -> dict[str, str]:
        """What is known of the owner goes only into the owner's private sessions."""
        names = list(_SHARED_FILES)
        if is_private:
            names += [*_PRIVATE_FILES, *(_notes_name(days_ago) for days_ago in (1, 0))]
        return {name: text for name in names if (text := self.read(name))}

    def system_prompt(self, *, is_private: bool) -> str:
        parts = (f"## {name}\n\n{text}" for name, text in self.texts(is_private=is_private).items())
        return "\n\n".join([_PREAMBLE, *parts])

    def add_notes(self, text: str, session_id: str) -> None:
        path = f"{self.path}/{_notes_name(0)}"
        files.make_directory(os.path.dirname(path))
        start = f"<!-- notes of {sanitize(session_id)} at {now_ms()} -->"
        with open(path, "a", encoding="utf-8", opener=files.private) as file:
            file.write(f"{start}\n{_unmarked(text).strip()}\n{_END}\n\n")
        files.sync(path)

    def _note_files(self) -> Iterator[tuple[str, bytes]]:
        for entry in files.scan(f"{self.path}/memory"):
            if entry.name.endswith(".md") and entry.is_file():
                with open(entry.path, "rb") as file:
                    yield os.path.realpath(entry.path), file.read()

    def notes_of(self, session_ids: Collection[str]) -> Iterator[bytes]:
        wanted = {sanitize(each).encode() for each in session_ids}
        for _, data in self._note_files():
            yield from (found[3] for found in _NOTES.finditer(data) if found[1] in wanted)

    def erase_notes(self, since: Mapping[str, int]) -> int:
        """Erase the notes of each session id from its time on, and return their number."""
        times, count = {sanitize(each).encode(): at for each, at in since.items()}, 0

        def is_wanted(found: re.Match[bytes]) -> bool:
            return found[1] in times and times[found[1]] <= int(found[2])

        for path, data in list(self._note_files()):
            count += sum(map(is_wanted, _NOTES.finditer(data)))
            rest = _NOTES.sub(lambda found: b"" if is_wanted(found) else found[0], data)
            if rest != data and rest.strip():
                with files.publish(path) as file:
                    file.write(rest)
            elif rest != data:
                files.remove(path)
        return count

    def has_unmarked_notes(self) -> bool:
        """Whether there are notes that do not say which session they came from."""
        unmarked = (_NOTES.sub(b"", data).strip() for _, data in self._note_files())
        return any(unmarked) or bool(files.size_of(f"{self.path}/MEMORY.md"))


def _unmarked(text: str) -> str:
    return re.sub(r"<!-- (notes of \S+ at \d+|end of notes) -->\n?", "", text)


def _notes_name(days_ago: int) -> str:
    return f"memory/{date.today() - timedelta(days_ago)}.md"
