"""Applies `sessions cleanup`, in this process or in the gateway that serves the store."""

from collections.abc import Iterator

from openclaw.cli import terminal
from openclaw.cli.jobs import perform
from openclaw.cli.sessions.cleanup_preview import file_lines
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.maintenance.cleanup import Options, Summary
from openclaw.maintenance.jobs import CleanupJob


def apply(config: Config, location: Location, options: Options, as_json: bool) -> Summary:
    job = CleanupJob(location, options)
    summary = perform(config, job, Summary, f"Cleaning {location.agent_id}")
    if not as_json:
        terminal.print_lines(_done(summary))
    return summary


def _done(summary: Summary) -> Iterator[str]:
    yield f"Store: {summary.store_path}"
    yield f"Sessions: {summary.before_count} -> {summary.applied_count}"
    yield from file_lines(summary)
    if summary.mode == "warn":
        yield "session.maintenance.mode is warn: age and the cap apply only with --enforce."
    if summary.cleanup_id:
        undo = f"openclaw sessions restore --last (or --cleanup {summary.cleanup_id})"
        yield f"To bring back what is in the pack: {undo}"
