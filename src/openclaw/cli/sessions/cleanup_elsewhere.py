"""`sessions cleanup` through Node's gateway or a remote one, which follows its own rules."""

from typing import NoReturn

from openclaw.cli import remote, terminal
from openclaw.cli.options import Selection
from openclaw.client.discovery import ConnectionOptions, GatewayAddress, gateway_serving
from openclaw.errors import OpenClawError
from openclaw.maintenance.cleanup import Options


def other_gateway(selection: Selection) -> GatewayAddress | None:
    address = gateway_serving(selection.config, selection.locations(), ConnectionOptions())
    return None if address is None or address.is_ours_and_local else address


def refuse_preview(address: GatewayAddress, as_json: bool) -> NoReturn:
    """The protocol has no dry run, and our own plan would not be the one that gateway applies."""
    problem = (
        f"the gateway at {address.shown} is Node's or on another machine. It would do this "
        "cleanup by its own rules, so we cannot predict the result, and cannot undo it. For a "
        "preview, run `sessions cleanup --dry-run` with that gateway's own openclaw command. To "
        "clean up by our rules instead, stop Node's gateway and run `openclaw doctor --fix` first"
    )
    if as_json:
        terminal.print_json({"ok": False, "dryRun": True, "error": problem})
    raise OpenClawError(problem)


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
