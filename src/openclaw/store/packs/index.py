"""Which pack holds what."""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

from openclaw.store.types import PackInfo, PackRecord


class PackIndex(Protocol):
    """It changes in the store's own transactions."""

    def packs(self) -> list[PackInfo]: ...
    def add_pack(self, name: str, records: int, newest: int) -> int: ...
    def empty_pack(self, pack: int) -> None:
        """Forget all that a pack holds."""

    def drop_pack(self, pack: int) -> None: ...
    def add(self, records: Sequence[PackRecord]) -> None: ...
    def forget(self, records: Sequence[PackRecord]) -> None: ...
    def release_keys(self, row_ids: Sequence[int]) -> None:
        """Erase those of the keys that are neither live nor in a pack."""

    def of_key(self, key: str) -> list[PackRecord]:
        """Newest first."""

    def of_session_ids(self, session_ids: Sequence[str]) -> list[PackRecord]: ...
    def in_pack(self, pack: int, start: int, limit: int) -> list[PackRecord]:
        """Records from a position on, in the pack's order."""

    def newest_first(self, before: int | None = None) -> Iterator[PackRecord]: ...
    def latest(self, reasons: Collection[str]) -> int | None:
        """When something was last removed for one of these reasons."""
