"""`sessions cleanup` through Node's gateway or a remote one, which follows its own rules."""

from collections.abc import Iterator
from itertools import chain

from openclaw.cli import remote, terminal
from openclaw.cli.options import Selection
from openclaw.client.discovery import ConnectionOptions, GatewayAddress, gateway_serving
from openclaw.errors import OpenClawError
from openclaw.maintenance.cleanup import Options, as_document
from openclaw.maintenance.node_forecast import Forecast, forecast
from openclaw.store.locating import is_blank


def other_gateway(selection: Selection) -> GatewayAddress | None:
    address = gateway_serving(selection.config, selection.locations(), ConnectionOptions())
    return None if address is None or address.is_ours_and_local else address


def preview(address: GatewayAddress, selection: Selection, options: Options, as_json: bool) -> None:
    """The protocol has no dry run, and our own plan would not be the one that gateway applies."""
    config, locations = selection.config, selection.locations()
    if options.fix_missing or options.fix_dm_scope or all(map(is_blank, locations)):
        problem = (
            f"the gateway at {address.shown} would do this cleanup by its own rules, so we cannot "
            "predict the result, and cannot undo it. Preview it with that gateway's own command"
        )
        if as_json:
            terminal.print_json({"ok": False, "dryRun": True, "error": problem})
        raise OpenClawError(problem)
    found = [forecast(config, location, options, terminal.warn) for location in locations]
    document = as_document(found, found[0].mode, dry_run=True, stores=len(found))
    terminal.print_result(as_json, document, chain.from_iterable(map(_forecast_lines, found)))
    terminal.warn(
        f"Node's gateway at {address.shown} would do this cleanup, and we cannot undo it. The "
        f"figures follow the rules of Node {found[0].rules_of} for age and the cap, without its "
        "disk budget and preserveRecent. To clean up by our rules, stop it and run `openclaw "
        "doctor --fix`"
    )


def _forecast_lines(found: Forecast) -> Iterator[str]:
    yield f"Store: {found.store_path}"
    yield f"Mode: {found.mode}"
    yield f"Sessions: {found.before_count} -> {found.after_count}"
    yield f"Destroyed for good by Node: {len(found.removed_keys)}"
    yield from (f"  {key}" for key in found.removed_keys)
    yield f"Archived by Node: {len(found.archived_keys)}"
    yield from (f"  {key}" for key in found.archived_keys)


def apply(address: GatewayAddress, selection: Selection, options: Options, as_json: bool) -> None:
    # The protocol has no `store`, so without the agent of --store the default one would be cleaned.
    agent = selection.locations()[0].agent_id if selection.store else selection.agent
    params = {
        "agent": agent,
        "allAgents": selection.all_agents,
        "enforce": options.enforce,
        "activeKey": options.active_key,
        "fixMissing": options.fix_missing,
        "fixDmScope": options.fix_dm_scope,
        "previewId": options.preview_id,  # Node refuses it, which is right.
    }
    params = {name: value for name, value in params.items() if value}
    with remote.connect(address) as gateway:
        result = gateway.call("sessions.cleanup", params)
    if as_json:
        terminal.print_json(result)
        return
    for store in result.get("stores", [result]):
        heading = f"Store: {store.get('storePath')} (by the gateway at {address.shown})"
        counts = f"Sessions: {store.get('beforeCount')} -> {store.get('appliedCount')}"
        terminal.print_lines([heading, counts])
    terminal.print_lines(["That gateway followed its own rules, and we cannot reverse its work."])
