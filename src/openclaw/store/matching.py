"""Chooses rows by a pattern on their keys."""

import os
import re
from array import array

from _fastcore.glob import Globs
from _fastcore.keys import normalize, trim
from openclaw.store.contract import Store


def key_spellings(pattern: str) -> set[str]:
    """The glob normalised and as typed, since case matters in some ids and not in the rest."""
    return {normalize(pattern), trim(pattern).encode(errors="replace").decode()}


class KeyPattern:
    def __init__(self, typed: str) -> None:
        spellings = key_spellings(typed)
        self._globs = Globs(spellings)
        prefixes = [re.split(r"[*?]", each)[0] for each in spellings]
        self._prefix = os.path.commonprefix(prefixes)  # noqa: RUF071 - keys, not paths

    def matches(self, key: str) -> bool:
        return self._globs.first([key])[0] >= 0

    def live_ids(self, store: Store) -> "array[int]":
        found = array("q")
        for ids, keys in store.key_batches(self._prefix):
            hits = zip(ids, self._globs.first(keys), strict=True)
            found.extend([row_id for row_id, hit in hits if hit >= 0])
        return found
