from array import array
from collections.abc import Callable, Iterable
from typing import final

from _typeshed import ReadableBuffer

KEEP: int
MISSING: int
DM_SCOPE: int
MODEL_RUN: int
STALE: int
CAPPED: int
FINISHED: int
ERASED: int

def integers(data: ReadableBuffer) -> array[int]:
    """Pack comma-separated integers, as a database aggregates them."""

def is_protected(bits: int) -> bool:
    """Whether a row with these flags outlives the probe rule, age and the cap."""

@final
class Selection:
    """An action for each row. Each phase sees only the rows that the earlier ones kept."""

    def __new__(cls, ids: array[int], updated_at: array[int], bits: array[int]) -> Selection:
        """Columns of type `q`, in ascending order of id. `mark` writes to `bits`."""

    def mark(self, ids: Iterable[int], bit: int) -> None: ...
    def action(self, row_id: int) -> int: ...
    def count(self, action: int) -> int: ...
    def removed(self) -> array[int]:
        """The ids that move into a pack, ascending: all but KEEP and ERASED."""

    def places_used(self) -> int:
        """The rows kept so far that count toward the cap: all but the archived."""

    def repair(self) -> None:
        """Remove the rows marked NO_MESSAGES or UNREACHABLE."""

    def erase(self, before: int, spared: Iterable[int]) -> array[int]:
        """Give ERASED to older rows that are not held or spared, and return their ids."""

    def drop_probes(self, before: int) -> None: ...
    def drop_stale(self, cutoffs: array[int], rules: array[int] | None = None) -> None:
        """Remove rows older than `cutoffs[rule]`. The last cutoff serves rows with no rule (-1)."""

    def drop_cron_runs(self, before: int, rules: array[int] | None = None) -> None:
        """Remove older cron runs that have finished, unless a rule decides their age."""

    def cap(self, places: int, ids_in_key_order: Callable[[int], Iterable[int]]) -> None:
        """Keep the newest rows that fit, finished runs last. The callback breaks a tie in time."""
