from array import array
from collections.abc import Iterable
from typing import final

@final
class Globs:
    def __new__(cls, patterns: Iterable[str]) -> Globs: ...
    def first(self, keys: list[str]) -> array[int]:
        """For each key, the index of the first pattern that matches all of it, or -1."""
