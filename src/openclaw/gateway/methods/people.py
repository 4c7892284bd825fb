"""What each person has cost, and the erasure of one."""

from datetime import datetime, time, timedelta
from typing import Annotated, Any

from msgspec import Meta

from openclaw import clock, limits
from openclaw.client.protocol import ADMIN, READ, Params
from openclaw.gateway.methods.call import Call, Name, Time, method
from openclaw.gateway.methods.maintenance import maintain
from openclaw.gateway.methods.usage import read_spending
from openclaw.maintenance.jobs import PurgeJob
from openclaw.maintenance.token_report import Grouping, TokenReport, rows_of


class TokensParams(Params):
    by: Grouping = "session"
    since: Time = 0
    days: Annotated[int, Meta(ge=1, le=366)] | None = None  # The last is the gateway's today.
    agent_id: Name | None = None


@method("usage.tokens", READ)
async def tokens(call: Call, params: TokensParams) -> dict[str, Any]:
    gateway = call.gateway
    now = clock.now_ms()
    today = datetime.fromtimestamp(now // 1000).date()
    dates = [today - timedelta(n) for n in reversed(range(params.days or 0))]
    since = 1000 * int(datetime.combine(dates[0], time()).timestamp()) if dates else 0
    report = TokenReport(gateway.rules.settings, params.by, max(since, params.since), now + 1)
    writers = [gateway.writer(params.agent_id)] if params.agent_id else gateway.configured
    rows = rows_of(await read_spending(writers, lambda _, store: report.count(store)))
    listed, left_out = rows[: limits.LIST_ROWS_MAX], len(rows[limits.LIST_ROWS_MAX :])
    return {"rows": listed, "rowsLeftOut": left_out} | ({"dates": dates} if dates else {})


class PurgeParams(Params):
    person: Name
    dry_run: bool = False


@method("sessions.purge", ADMIN)
async def purge(call: Call, params: PurgeParams) -> Any:
    stores = [writer.location for writer in call.gateway.stores]
    return await maintain(call, PurgeJob([], stores, None, False, params.dry_run, params.person))
