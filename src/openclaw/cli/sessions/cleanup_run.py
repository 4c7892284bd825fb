"""Applies `sessions cleanup`, in this process or in the gateway that serves the store."""

from collections.abc import Iterator

from openclaw.cli import remote, terminal
from openclaw.cli.jobs import perform
from openclaw.cli.options import Selection
from openclaw.cli.sessions.cleanup_preview import file_lines
from openclaw.client.discovery import ConnectionOptions, GatewayAddress, gateway_serving
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.maintenance.cleanup import Options, Summary
from openclaw.maintenance.jobs import CleanupJob


def gateway_for(selection: Selection) -> GatewayAddress | None:
    return gateway_serving(selection.config, selection.locations(), ConnectionOptions())


def apply(config: Config, location: Location, options: Options, as_json: bool) -> Summary:
    job = CleanupJob(location, options)
    summary = perform(config, job, Summary, f"Cleaning {location.agent_id}")
    if not as_json:
        terminal.print_lines(_done(summary))
    return summary


def through_other_gateway(
    address: GatewayAddress, selection: Selection, options: Options, as_json: bool
) -> None:
    """Clean up through Node's gateway or a remote one, which follows its own settings."""
    params = {
        "agent": selection.agent,
        "allAgents": selection.all_agents,
        "enforce": options.enforce,
        "activeKey": options.active_key,
        "fixMissing": options.fix_missing,
        "fixDmScope": options.fix_dm_scope,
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


def _done(summary: Summary) -> Iterator[str]:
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
