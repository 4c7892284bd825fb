"""Agent and account ids, which also name directories."""

import re

from _fastcore.keys import fold

MAIN_AGENT = "main"
DEFAULT_ACCOUNT = "default"
ID_PATTERN = "[a-z0-9][a-z0-9_-]{0,63}"


def agent_id(value: str | None) -> str:
    return _clean(value) or MAIN_AGENT


def account_id(value: str | None) -> str:
    return _clean(value) or DEFAULT_ACCOUNT


def _clean(value: str | None) -> str:
    text = fold(value or "")
    if (text.isascii() and text.isalnum()) or re.fullmatch(ID_PATTERN, text):
        return text[:64]
    return re.sub("[^a-z0-9_-]+", "-", text).strip("-")[:64]
