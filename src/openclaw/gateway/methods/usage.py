"""`usage.cost` and `sessions.usage`: tokens and their cost, by calendar days."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import partial
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct

from _fastcore.keys import split
from openclaw import clock, limits
from openclaw.agent.search import start_indexed_read
from openclaw.client.protocol import READ, Params, unavailable
from openclaw.engine.writer import StoreWriter, reading_from, result_of
from openclaw.errors import InvalidInputError
from openclaw.gateway.methods.call import Call, Key, Name, method
from openclaw.sessions.authorship import UNKNOWN_CHANNEL, channel_of
from openclaw.sessions.entry import parse_entry
from openclaw.store.contract import Store
from openclaw.store.opening import T
from openclaw.store.search.spending import SpendingReader, Totals

K = TypeVar("K", bound=Hashable)
_RANGE_DAYS = {"7d": 7, "30d": 30, "90d": 90, "1y": 365}
_DAYS_MAX = 36_600


class PeriodParams(Params):
    agent_id: Name | None = None
    agent_scope: Literal["all"] | None = None
    start_date: date | None = None
    end_date: date | None = None
    range: Literal["7d", "30d", "90d", "1y", "all"] | None = None
    mode: Literal["utc", "gateway", "specific"] = "utc"
    time_zone: Name | None = None
    utc_offset: str = ""


class CostParams(PeriodParams):
    days: Annotated[int, Meta(ge=1, le=_DAYS_MAX)] = 30


class SessionsUsageParams(PeriodParams):
    key: Key | None = None
    limit: Annotated[int, Meta(ge=1)] = 50
    group_by: Literal["instance", "family"] = "instance"
    include_historical: bool = False
    include_context_weight: bool = False


class _Period(Struct):
    first: date
    last: date
    zone: tzinfo | None  # None is the gateway's own.

    def milliseconds(self) -> tuple[int, int]:
        edges = self.first, min(self.last, date(9998, 1, 1)) + timedelta(1)
        days = (max(each, date(1970, 1, 2)) for each in edges)
        start, stop = (int(datetime.combine(day, time(), self.zone).timestamp()) for day in days)
        return (1000 * start if self.first.year > 1970 else 0), 1000 * stop - 1

    def day_of(self, at: int) -> str:
        return datetime.fromtimestamp(at // 1000, self.zone).date().isoformat()


def _period(params: PeriodParams, days: int = 30) -> _Period:
    zone = _zone(params)
    if (params.start_date is None) != (params.end_date is None):
        raise InvalidInputError("startDate and endDate must be given together")
    if params.start_date and params.end_date:
        if params.start_date > params.end_date:
            raise InvalidInputError("startDate must not be after endDate")
        return _Period(params.start_date, params.end_date, zone)
    today = datetime.fromtimestamp(clock.now_ms() // 1000, zone).date()
    if params.range == "all":
        return _Period(date(1970, 1, 1), today, zone)
    return _Period(today - timedelta(_RANGE_DAYS.get(params.range or "", days) - 1), today, zone)


def _zone(params: PeriodParams) -> tzinfo | None:
    if params.mode != "specific":
        return UTC if params.mode == "utc" else None
    if params.time_zone:
        try:
            return ZoneInfo(params.time_zone)
        except (KeyError, ValueError, OSError):
            if not params.utc_offset:
                raise InvalidInputError("timeZone must be a name such as Europe/Vienna") from None
    if not params.utc_offset.strip():
        return UTC
    found = re.fullmatch(r"UTC([+-])(\d{1,2})(?::([0-5]\d))?", params.utc_offset.strip())
    minutes = int(f"{found[1]}1") * (60 * int(found[2]) + int(found[3] or 0)) if found else None
    if minutes is None or not -12 * 60 <= minutes <= 14 * 60:
        raise InvalidInputError("utcOffset must be from UTC-12:00 to UTC+14:00")
    return timezone(timedelta(minutes=minutes))


class _Cell(Struct, frozen=True, gc=False):
    """The finest group of calls that any report needs."""

    agent_id: str
    key: str
    session_id: str
    day: str
    provider: str
    model: str


class _Cells(Struct):
    totals: dict[_Cell, Totals]
    indexing: bool


async def _read_cells(
    call: Call, params: PeriodParams, period: _Period, key: str | None
) -> dict[_Cell, Totals]:
    gateway = call.gateway
    if params.agent_scope and (params.agent_id or key):
        raise InvalidInputError("agentScope all cannot be used with key or agentId")
    agent = params.agent_id or gateway.rules.settings.default_agent
    if key:
        _, key, agent = call.locate(key, params.agent_id)

    def read(writer: StoreWriter, store: Store) -> _Cells:
        totals: dict[_Cell, Totals] = defaultdict(Totals)
        with store.snapshot(), store.packs:
            reader = SpendingReader(store, gateway.rules.models.prices)
            for each in reader.calls(*period.milliseconds()) if reader.is_complete else ():
                owner, spent = split(each.key)[0] or writer.agent_id, each.spending
                is_agents = params.agent_scope or gateway.is_reached_through(owner, agent)
                if is_agents and key in (None, each.key):
                    where = owner, each.key, each.session_id, period.day_of(spent.at)
                    totals[_Cell(*where, spent.provider, spent.model)].add(spent)
        return _Cells(totals, not reader.is_complete)

    writers = gateway.configured if params.agent_scope else [gateway.writer(agent)]
    parts = await read_spending(writers, read)
    return {cell: totals for part in parts for cell, totals in part.totals.items()}


async def read_spending(
    writers: Iterable[StoreWriter], read: Callable[[StoreWriter, Store], T]
) -> list[T]:
    """Read each store's token counts, or refuse while some are not collected yet."""
    parts = []
    for writer in (each for each in writers if each.has_store()):
        await asyncio.sleep(0)  # Quick reads of hundreds of stores must not hold up other requests.
        parts.append(await result_of(start_indexed_read(writer, partial(read, writer))))
    if any(part.indexing for part in parts):
        raise unavailable("the transcripts are still being counted: try again shortly")
    return parts


_Counted = Iterable[tuple[_Cell, Totals]]


def _grouped(cells: _Counted, name_of: Callable[[_Cell], K]) -> dict[K, Totals]:
    """The most expensive first."""
    groups: dict[K, Totals] = defaultdict(Totals)
    for cell, totals in cells:
        groups[name_of(cell)].merge(totals)
    return dict(sorted(groups.items(), key=lambda each: each[1].order()))


def _total(cells: _Counted) -> Totals:
    return _grouped(cells, lambda _: "").get("") or Totals()


def _by_day(cells: _Counted) -> list[dict[str, Any]]:
    days = sorted(_grouped(cells, lambda cell: cell.day).items())
    return [{"date": day, **totals.to_protocol()} for day, totals in days]


def _by_model(cells: _Counted) -> list[dict[str, Any]]:
    return [
        {"provider": provider, "model": model, "count": each.calls, "totals": each.to_protocol()}
        for (provider, model), each in _grouped(cells, lambda c: (c.provider, c.model)).items()
    ]


@method("usage.cost", READ)
async def cost(call: Call, params: CostParams) -> dict[str, Any]:
    period = _period(params, params.days)
    cells = (await _read_cells(call, params, period, None)).items()
    daily, days = (
        {each["date"]: each for each in _by_day(cells)},
        (period.last - period.first).days + 1,
    )
    if days <= _RANGE_DAYS["1y"] + 1:  # A chart needs the days without calls too.
        names = ((period.first + timedelta(n)).isoformat() for n in range(days))
        daily = {day: daily.get(day) or {"date": day, **Totals().to_protocol()} for day in names}
    totals = _total(cells).to_protocol()
    return {
        "updatedAt": clock.now_ms(),
        "days": days,
        "daily": list(daily.values()),
        "totals": totals,
    }


@method("sessions.usage", READ)
async def sessions_usage(call: Call, params: SessionsUsageParams) -> dict[str, Any]:
    period = _period(params)
    cells = (await _read_cells(call, params, period, params.key)).items()
    is_family = params.group_by == "family" or params.include_historical
    sessions: dict[tuple[str, str, str], list[tuple[_Cell, Totals]]] = defaultdict(list)
    for cell, totals in cells:
        sessions[cell.agent_id, cell.key, "" if is_family else cell.session_id].append(
            (cell, totals)
        )
    newest = sorted(sessions.values(), key=lambda own: -max(each.last_at for _, each in own))
    listed = newest[: min(params.limit, limits.LIST_ROWS_MAX)]
    rows = reading_from(
        call.gateway.stores, lambda: [_session(call, own, is_family=is_family) for own in listed]
    )
    return {
        "updatedAt": clock.now_ms(),
        "startDate": period.first.isoformat(),
        "endDate": period.last.isoformat(),
        "sessions": await result_of(rows),
        "totals": _total(cells).to_protocol(),
        "aggregates": {"sessionCount": len(sessions), **_aggregates(cells)},
    }


def _session(call: Call, cells: list[tuple[_Cell, Totals]], *, is_family: bool) -> dict[str, Any]:
    cell, total = max(cells, key=lambda each: each[1].last_at)[0], _total(cells)
    store = call.gateway.writer(cell.agent_id).reader()
    row = store.get(cell.key) if store else None
    label = parse_entry(row.entry).label if row else None
    days = [
        each | {"tokens": each["totalTokens"], "cost": each["totalCost"]} for each in _by_day(cells)
    ]
    family = {"includedSessionIds": sorted({each.session_id for each, _ in cells})}
    return {
        "key": cell.key,
        **({"label": label} if label else {}),
        "sessionId": cell.session_id,
        "scope": "family" if is_family else "instance",
        **(family if is_family else {}),
        "updatedAt": total.last_at,
        "agentId": cell.agent_id,
        "usage": {
            **total.to_protocol(),
            "firstActivity": total.first_at,
            "lastActivity": total.last_at,
            "dailyBreakdown": days,
            "modelUsage": _by_model(cells),
        },
    }


def _aggregates(cells: _Counted) -> dict[str, Any]:
    def listed(field: str, name_of: Callable[[_Cell], str]) -> list[dict[str, Any]]:
        groups = _grouped(cells, name_of).items()
        return [
            {field: name, "count": each.calls, "totals": each.to_protocol()}
            for name, each in groups
            if name != UNKNOWN_CHANNEL
        ]

    days = _by_day(cells)
    return {
        "byModel": _by_model(cells),
        "byProvider": listed("provider", lambda cell: cell.provider),
        "byAgent": listed("agentId", lambda cell: cell.agent_id),
        "byChannel": listed("channel", lambda cell: channel_of(cell.key)),
        "daily": [
            {"date": d["date"], "tokens": d["totalTokens"], "cost": d["totalCost"]} for d in days
        ],
    }
