import logging
import traceback


def log_unexpected(log: logging.Logger, error: BaseException) -> None:
    """Without the error's own words, which may quote a message."""
    where = "".join(traceback.format_tb(error.__traceback__))
    log.error("unexpected %s\n%s", type(error).__name__, where)
