"""Failures that a user can cause or cure. Each message names the cause and the way out."""


class OpenClawError(Exception):
    pass


class ConfigError(OpenClawError):
    pass


class InvalidInputError(OpenClawError):
    pass


class NotFoundError(OpenClawError):
    pass


class StoreError(OpenClawError):
    """A store cannot be opened, read or written."""


class CorruptStoreError(StoreError):
    pass
