"""The received files in `media/inbound` that transcripts refer to."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from openclaw import files

# A path, with the doubled backslashes of JSON on Windows, or a `media://inbound/` address.
_REFERENCE = re.compile(rb'inbound(?:/|\\\\)([^"\\/\s\])|]+)')


class Media:
    def __init__(self, state: str) -> None:
        entries = files.scan(f"{state}/media/inbound")
        self.paths = {e.name: e.path for e in entries if e.is_file(follow_symlinks=False)}

    def named_in(self, blocks: Iterable[bytes]) -> set[str]:
        """The names of the existing files that these events refer to."""
        found = (
            (name for block in blocks for name in _REFERENCE.findall(block)) if self.paths else ()
        )
        names = {name.decode(errors="replace") for name in found}
        return self.paths.keys() & names.union(map(unquote, names))
