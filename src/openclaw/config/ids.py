"""Agent and account ids, which also name directories."""

import re
from collections.abc import Iterable, Mapping
from typing import Protocol, TypeVar

from _fastcore.keys import fold

MAIN_AGENT = "main"
DEFAULT_ACCOUNT = "default"
ID_PATTERN = "[a-z0-9][a-z0-9_-]{0,63}"


class _Listed(Protocol):
    @property
    def id(self) -> str: ...


A = TypeVar("A", bound=_Listed)


def by_agent_id(entries: Mapping[str, A], listed: Iterable[A]) -> dict[str, A]:
    """The agents of `agents.entries`, or else those of `agents.list`, by normalised id."""
    named = entries.items() or [(agent.id, agent) for agent in listed]
    return {agent_id(name): agent for name, agent in named}


def agent_id(value: str | None) -> str:
    return _clean(value) or MAIN_AGENT


def account_id(value: str | None) -> str:
    return _clean(value) or DEFAULT_ACCOUNT


def _clean(value: str | None) -> str:
    text = fold(value or "")
    if (text.isascii() and text.isalnum()) or re.fullmatch(ID_PATTERN, text):
        return text[:64]
    return re.sub("[^a-z0-9_-]+", "-", text).strip("-")[:64]
