"""The one interface behind which Node's stores are read."""

from collections.abc import Callable, Iterator
from typing import Protocol

from openclaw.migrate.findings import Findings
from openclaw.store.merging import IncomingSession
from openclaw.store.packs.format import Packed
from openclaw.store.types import Session, Transcript

Advance = Callable[[int], None]


class ImportSource(Protocol):
    """A source never changes what it reads."""

    path: str
    findings: Findings
    now: int  # the time given to entries that have none

    def size_bytes(self) -> int: ...
    def entries(self) -> Iterator[IncomingSession]:
        """Every session, with empty transcripts."""

    def attach(self, session: Session) -> None:
        """Add its transcripts to a session from `entries`, and fill in times from them."""

    def entry_bytes(self) -> int:
        """The disk space that all entries take."""

    def stored_bytes(self, transcript: Transcript) -> tuple[int, int]:
        """The disk space that an attached transcript's events and its trajectory take."""

    def leftovers(self) -> Iterator[Packed]:
        """Transcripts that no entry names. Call this after attaching every entry."""
