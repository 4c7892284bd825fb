"""The methods that the helper process carries out."""

import os
from typing import Annotated, Any

from msgspec import Meta

from openclaw import clock
from openclaw.errors import InvalidInputError
from openclaw.gateway.methods.call import Call, Key, Keyed, Name, method
from openclaw.gateway.protocol import ADMIN, WRITE, Params
from openclaw.maintenance import cleanup, operations
from openclaw.sessions.keys import is_main


class Cleanup(Params):
    agent: Name | None = None
    all_agents: bool = False
    enforce: bool = False
    active_key: Key | None = None
    fix_missing: bool = False
    fix_dm_scope: bool = False


@method("sessions.cleanup", ADMIN)
async def clean_up(call: Call, params: Cleanup) -> Any:
    gateway = call.gateway
    if params.agent and params.all_agents:
        raise InvalidInputError("agent and allAgents cannot be used together")
    gateway.reload()
    desks = (
        gateway.configured
        if params.all_agents
        else [gateway.desk(gateway.config.agent(params.agent))]
    )
    options = cleanup.Options(
        clock.now_ms(), params.enforce, params.fix_missing, params.fix_dm_scope, params.active_key
    )
    summaries = [
        await gateway.helper.perform(operations.Cleanup(d.location, options)) for d in desks
    ]
    if any(summary["wouldMutate"] for summary in summaries):
        gateway.announce_change(None, "cleanup", {})
    return cleanup.as_document(summaries, summaries[0]["mode"], dry_run=False, stores=len(desks))


class Delete(Keyed):
    delete_transcript: bool = True  # it goes into a pack either way
    archived_only: bool = False
    expected_session_id: Name | None = None
    emit_lifecycle_hooks: bool = True


@method("sessions.delete", WRITE)
async def delete(call: Call, params: Delete) -> dict[str, Any]:
    if not params.archived_only:
        call.require(ADMIN)
    gateway = call.gateway
    desk, key, agent = gateway.locate(params.key, params.agent_id)
    if is_main(gateway.rules.settings, key):
        raise InvalidInputError("a main session cannot be deleted: reset it")
    operation = operations.Delete(
        desk.location, key, params.expected_session_id, params.archived_only
    )
    outcome = await gateway.helper.perform(operation)
    if outcome["ok"]:
        gateway.announce_change(key, "delete", {"key": key, "agentId": agent})
    return {
        "ok": True,
        "key": key,
        "deleted": outcome["ok"],
        "archived": outcome.get("archived", []),
    }


class Compact(Keyed):
    max_lines: Annotated[int, Meta(ge=1, le=2**31)] | None = None


@method("sessions.compact", ADMIN)
async def compact(call: Call, params: Compact) -> Any:
    gateway = call.gateway
    desk, key, agent = gateway.locate(params.key, params.agent_id)
    if params.max_lines is None:
        reason = "this gateway writes no summaries: give maxLines"
        return {"ok": False, "key": key, "compacted": False, "reason": reason}
    result = await gateway.helper.perform(operations.Truncate(desk.location, key, params.max_lines))
    store = desk.reader()
    if result["compacted"] and store and (row := store.get(key)):
        gateway.announce_change(key, "compact", gateway.rows.fields(row, agent))
    return result


@method("sessions.maintain", ADMIN)
async def maintain(
    call: Call, params: operations.Cleanup | operations.Restore | operations.Purge
) -> Any:
    """How the CLI on this machine hands over a job."""
    gateway = call.gateway
    for location in params.locations():
        served = gateway.desk_at(location).location
        if os.path.realpath(served.index) != os.path.realpath(location.index):
            raise InvalidInputError(f"this gateway does not serve {location.index}")
    result = await gateway.helper.perform(params)
    gateway.announce_change(None, type(params).__name__.lower(), {})
    return result
