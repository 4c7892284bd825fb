"""Failures that a user can cause or fix. Each message names the cause and the remedy."""


class OpenClawError(Exception):
    pass


class ConfigError(OpenClawError):
    pass


class InvalidInputError(OpenClawError):
    def __init__(self, message: str, **details: object) -> None:
        super().__init__(message)
        self.details = details


class NotAllowedError(InvalidInputError):
    """The request is valid, but this caller may not make it."""


class BusyError(OpenClawError):
    """The same request may succeed later."""


class TurnRunningError(BusyError):
    pass


class SlowError(BusyError):
    """A read has used up the time that it was given."""

    def __str__(self) -> str:
        return "this read takes too long: narrow it, or try again later"


class ContendedError(BusyError):
    """Another program's transaction holds a lock that this transaction needs."""


class NotFoundError(OpenClawError):
    pass


class StoreError(OpenClawError):
    """A store cannot be opened, read or written."""


class BrokenIndexError(StoreError):
    """A part of the search index failed. The next indexing builds it anew."""


class UpgradeBlockedError(StoreError):
    """A store in an older format is held open by an older release."""


class CorruptStoreError(StoreError):
    pass


def log_unexpected(error: BaseException) -> None:
    """Logs where a bug raised an error, but not its message, which may quote a user's text."""
    import logging  # Most commands log nothing, and start faster without these.
    import traceback

    where = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("openclaw").error("unexpected %s\n%s", type(error).__name__, where)
