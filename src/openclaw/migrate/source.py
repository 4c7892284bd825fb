"""The one interface behind which Node's stores are read."""

from collections.abc import Callable, Iterator
from typing import Protocol

from openclaw.migrate.findings import Findings
from openclaw.store.merging import IncomingSession
from openclaw.store.packs.format import Packed
from openclaw.store.types import Session

Advance = Callable[[int], None]


class ImportSource(Protocol):
    """Never changes a byte of what it reads."""

    path: str
    findings: Findings
    now: int  # the time of entries that have none

    def size_bytes(self) -> int: ...
    def entries(self) -> Iterator[IncomingSession]:
        """Every session, with empty transcripts."""

    def attach(self, session: Session) -> None:
        """Give one of `entries` its transcripts, and the times that follow from them."""

    def leftovers(self) -> Iterator[Packed]:
        """Transcripts that no entry names. Known once all entries have been attached."""
