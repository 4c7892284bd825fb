"""The model calls of a period, from the index and its backlog, with each call counted once."""

import heapq
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import add
from typing import Any

from msgspec import Struct

from openclaw.batching import batched
from openclaw.config.settings import Prices
from openclaw.sessions.token_usage import NANO, Spending, priced
from openclaw.store.contract import Store
from openclaw.store.search.corpus import Backlog


class Totals(Struct, gc=False):
    calls: int = 0
    unpriced_calls: int = 0
    tokens: list[int] = []  # input, output, cacheRead and cacheWrite
    costs: list[int] = []  # likewise
    cost: int = 0
    first_at: int = 0
    last_at: int = 0

    def __post_init__(self) -> None:
        self.tokens, self.costs = [0] * 4, [0] * 4

    def add(self, call: Spending) -> None:
        self.calls += 1
        self.unpriced_calls += not call.cost
        self.cost += call.cost
        for kind in range(4):
            self.tokens[kind] += call.tokens[kind]
            self.costs[kind] += call.costs[kind]
        self.first_at, self.last_at = (
            min(self.first_at or call.at, call.at),
            max(self.last_at, call.at),
        )

    def merge(self, other: "Totals") -> None:
        self.calls += other.calls
        self.unpriced_calls += other.unpriced_calls
        self.cost += other.cost
        self.tokens = list(map(add, self.tokens, other.tokens))
        self.costs = list(map(add, self.costs, other.costs))
        self.first_at = min(self.first_at or other.first_at, other.first_at)
        self.last_at = max(self.last_at, other.last_at)

    def order(self) -> tuple[int, int]:
        """The most expensive first."""
        return -self.cost, -sum(self.tokens)

    def to_protocol(self) -> dict[str, Any]:
        kinds = ("input", "output", "cacheRead", "cacheWrite")
        return {
            **dict(zip(kinds, self.tokens, strict=True)),
            "totalTokens": sum(self.tokens),
            "totalCost": self.cost / NANO,
            **{f"{kind}Cost": cost / NANO for kind, cost in zip(kinds, self.costs, strict=True)},
            "missingCostEntries": self.unpriced_calls,
        }


class PaidCall(Struct, gc=False):
    key: str
    session_id: str
    spending: Spending


class SpendingReader:
    """Make it and read it in one snapshot, with the packs open."""

    def __init__(self, store: Store, prices: Mapping[tuple[str, str], Prices]) -> None:
        self._store, self._prices, self._backlog = store, prices, Backlog(store)
        self.is_complete = self._backlog.is_complete
        self._keys: dict[int, tuple[str, dict[int, str]]] = {}

    def calls(self, since: int, until: int) -> Iterator[PaidCall]:
        """In the order of time. A call with no cost on record is priced as the config says now."""
        for batch in batched(self._distinct(since, until)):
            self._look_up(list({session for session, _ in batch}.difference(self._keys)))
            for session, call in batch:
                key, session_ids = self._keys[session]
                if not call.cost and (prices := self._prices.get((call.provider, call.model))):
                    call.costs = priced(call.tokens, prices)
                    call.cost = sum(call.costs)
                yield PaidCall(key, session_ids.get(call.place >> 32, ""), call)

    def _distinct(self, since: int, until: int) -> Iterator[tuple[int, Spending]]:
        changes = self._backlog.changes
        stored = (
            (session, call)
            for session, call in self._store.search.spending(since, until)
            if session not in changes or call.place >> 32 not in changes[session].dropped
        )
        recent = ((key, call) for key, change in changes.items() for call in change.spending)
        in_period = sorted((each for each in recent if since <= each[1].at <= until), key=_order)
        for _, same_time in groupby(heapq.merge(stored, in_period, key=_order), lambda e: e[1].at):
            seen: set[object] = set()
            for session, call in same_time:
                # Two keys can share a transcript, and a rewind copies events under a new id.
                names = call.identity, (session, call.identity & 0xFFFFFFFF)
                if seen.isdisjoint(names):
                    yield session, call
                seen.update(names)

    def _look_up(self, sessions: list[int]) -> None:
        search, changes = self._store.search, self._backlog.changes
        stored, names = search.progress(sessions), search.key_names(sessions)
        for session in sessions:
            progress = changes[session].progress if session in changes else stored[session][1]
            ids = {each.slot: each.session_id for each in progress.transcripts}
            self._keys[session] = names.get(session, ""), ids


def _order(each: tuple[int, Spending]) -> tuple[int, int]:
    return each[1].at, each[0]
