"""Applies `sessions cleanup`, in this process or in the gateway that serves the store."""

import shlex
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
        terminal.print_lines(_done(summary, _selector(config, location)))
    return summary


def _selector(config: Config, location: Location) -> str:
    """The flag by which another command chooses the same store."""
    if location != config.location(location.agent_id):
        return f" --store {shlex.quote(location.shown)}"
    return (
        ""
        if location.agent_id == config.settings.default_agent
        else f" --agent {location.agent_id}"
    )


def _done(summary: Summary, selector: str) -> Iterator[str]:
    yield f"Store: {summary.store_path}"
    yield f"Sessions: {summary.before_count} -> {summary.applied_count}"
    yield from file_lines(summary)
    if summary.mode == "warn":
        yield "session.maintenance.mode is warn: its settings apply only with --enforce."
    if summary.cleanup_id:
        undo = f"openclaw sessions restore{selector} --last (or --cleanup {summary.cleanup_id})"
        yield f"To bring back what is in the pack: {undo}"
