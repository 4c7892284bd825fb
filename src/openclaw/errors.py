"""Failures that a user can cause or cure. Each message names the cause and the way out."""


class OpenClawError(Exception):
    pass


class ConfigError(OpenClawError):
    pass


class InvalidInputError(OpenClawError):
    def __init__(self, message: str, **details: object) -> None:
        super().__init__(message)
        self.details = details


class NotAllowedError(InvalidInputError):
    """The request is sound, but not for this caller to make."""


class BusyError(OpenClawError):
    """The same request may succeed later."""


class SlowError(BusyError):
    """A read has used up the time that it was given."""

    def __str__(self) -> str:
        return "this read takes too long: narrow it, or try again later"


class ContendedError(BusyError):
    """Another program's transaction has something that this one needs."""


class NotFoundError(OpenClawError):
    pass


class StoreError(OpenClawError):
    """A store cannot be opened, read or written."""


class CorruptStoreError(StoreError):
    pass
