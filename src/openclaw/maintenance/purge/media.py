"""The received files in `media/inbound` that transcripts refer to."""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from openclaw import files

# A path, with the doubled backslashes of JSON on Windows, or a `media://inbound/` address.
_REFERENCE = re.compile(rb'inbound(?:/|\\\\)(?=((?:[^"\\/\x00-\x1f]|\\u[0-9a-fA-F]{4}){1,255}))')
_NAME_END = re.compile(r"[\s\])|,.;]|$")


class Media:
    def __init__(self, state: str) -> None:
        entries = files.scan(f"{state}/media/inbound")
        self.paths = {e.name: e.path for e in entries if e.is_file(follow_symlinks=False)}

    def named_in(self, blocks: Iterable[bytes]) -> set[str]:
        """The names of the existing files that these events refer to."""
        found = (t for block in blocks for t in _REFERENCE.findall(block)) if self.paths else ()
        longest = (next((n for n in _names(text) if n in self.paths), "") for text in found)
        return set(filter(None, longest))


def _names(encoded: bytes) -> Iterator[str]:
    """Longest first, the names that a text may start with, since a name can hold spaces."""
    text = json.loads(f'"{encoded.decode(errors="replace")}"')
    for end in reversed(list(_NAME_END.finditer(text))):
        yield from (text[: end.start()], unquote(text[: end.start()]))
