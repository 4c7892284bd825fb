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
        """The ids whose action is not KEEP, ascending."""

    def places_used(self) -> int:
        """The rows kept so far that count toward the cap: all but the archived."""

    def repair(self) -> None:
        """Remove the rows marked NO_MESSAGES or UNREACHABLE."""

    def drop_probes(self, before: int) -> None: ...
    def drop_stale(self, cutoffs: array[int], rules: array[int] | None = None) -> None:
        """Remove rows older than `cutoffs[rule]`. The last cutoff serves rows with no rule (-1)."""

    def cap(self, places: int, ids_in_key_order: Callable[[int], Iterable[int]]) -> None:
        """Keep the newest rows that fit. The callback breaks a tie between rows of one time."""
