"""What a reader lost, skipped or guessed."""

from msgspec import Struct

from openclaw.errors import StoreError

# These codes mean that no intact data was lost, so the exit status stays 0.
NOTICES = frozenset(
    {
        "transcript_torn",
        "transcript_repeated",
        "transcript_diverged",
        "session_purged",
        "time_guessed",
        "key_renamed",
        "file_stays",
        "files_skipped",
        "pending_input",
        "sqlite_recovered",
    }
)
# After one of these the sources are not moved, so that another run can finish the job.
BLOCKING = frozenset(
    {
        "store_unreadable",
        "store_not_object",
        "store_changed",
        "transcript_unreadable",
        "sqlite_entry_missing",
        "sqlite_entry_mismatch",
        "sqlite_transcript_count_mismatch",
        "sqlite_read_failed",
        "sqlite_corrupt",
    }
)


class Issue(Struct, frozen=True, rename="camel", omit_defaults=True):
    code: str
    message: str
    session_key: str | None = None

    def line(self) -> str:
        about = f"{self.session_key}: " if self.session_key else ""
        return f"[{self.code}] {about}{self.message}"


class Findings:
    def __init__(self) -> None:
        self._found: dict[Issue, None] = {}  # an ordered set, since a stream may be read twice

    def add(self, code: str, message: str, key: str | None = None) -> None:
        self._found[Issue(code, message, key)] = None

    @property
    def issues(self) -> list[Issue]:
        return [issue for issue in self._found if issue.code not in NOTICES]

    @property
    def notices(self) -> list[Issue]:
        return [issue for issue in self._found if issue.code in NOTICES]

    @property
    def blocked(self) -> bool:
        return any(issue.code in BLOCKING for issue in self._found)


class SourceError(StoreError):
    """A source cannot be read safely."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
