"""`sessions usage --tokens`: who spent what."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from _fastcore.keys import split
from openclaw.config.settings import Settings
from openclaw.sessions import authorship
from openclaw.sessions.models import Models
from openclaw.sessions.people import People
from openclaw.sessions.token_usage import NANO
from openclaw.store.contract import Store
from openclaw.store.search.spending import PaidCall, SpendingReader, Totals

Grouping = Literal["session", "person", "model", "agent", "day"]
_NOBODY = "(unknown)"


class TokenRow(Struct, rename="camel"):
    name: str
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost: float  # in US dollars
    calls: int
    unpriced_calls: int


class Counted(Struct):
    """One store's share of a report."""

    totals: dict[str, Totals]
    indexing: bool


class TokenReport:
    def __init__(self, settings: Settings, by: Grouping, since: int, until: int) -> None:
        self._by, self._period = by, (since, until)
        self._prices, self._people = Models(settings).prices, People(settings)
        self._person = lru_cache(4096)(self._find_person)

    def count(self, store: Store) -> Counted:
        name_of = self._namer(store.location.agent_id)
        totals: dict[str, Totals] = defaultdict(Totals)
        with store.snapshot(), store.packs:
            reader = SpendingReader(store, self._prices)
            for call in reader.calls(*self._period):
                totals[name_of(call)].add(call.spending)
        return Counted(totals, not reader.is_complete)

    def _namer(self, agent_id: str) -> Callable[[PaidCall], str]:
        namers: dict[Grouping, Callable[[PaidCall], str]] = {
            "session": lambda call: call.key,
            "person": lambda call: self._person(call.key, call.spending.author),
            "model": lambda call: (
                f"{call.spending.provider}/{call.spending.model}".strip("/") or _NOBODY
            ),
            "agent": lambda call: split(call.key)[0] or agent_id,
            "day": lambda call: _local_day(call.spending.at),
        }
        return namers[self._by]

    def _find_person(self, key: str, author: str) -> str:
        """An old message names no author, but the key of a DM does."""
        channel, _, peer = author.partition(":")
        if not author and (chat := authorship.direct_chat(key)):
            if chat.may_be_link_name and self._people.is_link_name(chat.peer):
                return chat.peer
            channel, peer, author = chat.channel, chat.peer, f"{chat.channel}:{chat.peer}"
        return self._people.linked_name(channel, peer) or author or _NOBODY


def _local_day(at: int) -> str:
    return datetime.fromtimestamp(at // 1000).date().isoformat() if at else _NOBODY


def rows_of(parts: Iterable[Counted]) -> list[TokenRow]:
    """The most expensive first."""
    merged: dict[str, Totals] = defaultdict(Totals)
    for part in parts:
        for name, totals in part.totals.items():
            merged[name].merge(totals)
    ordered = sorted(merged.items(), key=lambda each: (each[1].order(), each[0]))
    return [_row(*each) for each in ordered]


def _row(name: str, totals: Totals) -> TokenRow:
    sent, received, read, written = totals.tokens
    calls = totals.calls, totals.unpriced_calls
    return TokenRow(name, sent, received, read, written, totals.cost / NANO, *calls)
