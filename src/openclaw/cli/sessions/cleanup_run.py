"""A real `sessions cleanup`: here, or in the gateway that serves the store."""

from collections.abc import Iterator

from openclaw.cli import remote, terminal
from openclaw.cli.jobs import perform
from openclaw.cli.options import Selection
from openclaw.cli.sessions.cleanup_preview import file_lines
from openclaw.client import discovery
from openclaw.client.discovery import GatewayAddress
from openclaw.config.paths import Location
from openclaw.maintenance import cleanup
from openclaw.maintenance.jobs import CleanupJob


def gateway_for(selection: Selection) -> GatewayAddress | None:
    return discovery.gateway_serving(
        selection.config, selection.locations(), discovery.ConnectionOptions()
    )


def apply(
    selection: Selection, location: Location, options: cleanup.Options, as_json: bool
) -> cleanup.Summary:
    operation, label = CleanupJob(location, options), f"Cleaning {location.agent_id}"
    summary = perform(selection.config, operation, cleanup.Summary, label)
    if not as_json:
        terminal.print_lines(_done(summary))
    return summary


def through_other_gateway(
    address: GatewayAddress, selection: Selection, options: cleanup.Options, as_json: bool
) -> None:
    """Node's, or one on another machine. It follows its own settings."""
    params = {
        "agent": selection.agent,
        "allAgents": selection.all_agents,
        "enforce": options.enforce,
        "activeKey": options.active_key,
        "fixMissing": options.fix_missing,
        "fixDmScope": options.fix_dm_scope,
    }
    with remote.connect(address) as gateway:
        result = gateway.call(
            "sessions.cleanup", {name: value for name, value in params.items() if value}
        )
    if as_json:
        terminal.print_json(result)
        return
    for store in result.get("stores", [result]):
        counts = f"Sessions: {store.get('beforeCount')} -> {store.get('appliedCount')}"
        terminal.print_lines(
            [f"Store: {store.get('storePath')} (by the gateway at {address.shown})", counts]
        )


def _done(summary: cleanup.Summary) -> Iterator[str]:
    yield f"Store: {summary.store_path}"
    yield f"Sessions: {summary.before_count} -> {summary.applied_count}"
    yield from file_lines(summary)
    if summary.mode == "warn":
        yield "session.maintenance.mode is warn: age and the cap apply only with --enforce."
    disk, expired = summary.disk_budget, summary.expired_archives
    if (disk and disk.removed_files) or expired.removed_entries:
        yield "What the disk budget or resetArchiveRetention destroyed cannot be restored."
    elif summary.after_count < summary.before_count or summary.unreferenced_artifacts.removed_files:
        yield "All that was removed is in a pack. To undo: openclaw sessions restore --last"
