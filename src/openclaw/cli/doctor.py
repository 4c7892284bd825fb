"""`openclaw doctor`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click
import msgspec

from openclaw.cli import cells, terminal
from openclaw.cli.options import Selection, flag, json_option, load_config
from openclaw.cli.progress import ProgressBar
from openclaw.client import gateway_lock
from openclaw.config import ids
from openclaw.config.ignored import ignored_settings
from openclaw.config.loading import Config
from openclaw.config.paths import Location, Paths
from openclaw.engine.rules import Rules
from openclaw.errors import ConfigError, InvalidInputError
from openclaw.maintenance import doctor as checks
from openclaw.migrate import old_state
from openclaw.migrate.left_behind import not_imported
from openclaw.migrate.report import StoreReport
from openclaw.plurals import counted

_EXIT_MISUSED = 2
_NAMED_MAX = 30


@click.command()
@flag("--fix", "--repair", help="Update old settings, and import all agents.")
@click.option("--session-sqlite", "mode", metavar="MODE", help=", ".join(checks.MODES) + ".")
@click.option("--session-sqlite-agent", "agent", metavar="ID", help="Only this agent.")
@click.option("--session-sqlite-store", "store", metavar="PATH", help="Only this store.")
@flag("--session-sqlite-all-agents", "all_agents", help="Configured or found on disk.")
@click.option(
    "--from", "origin", metavar="DIR", help="Read another state directory, and leave it be."
)
@flag("--yes", "--non-interactive", expose_value=False, help="It never asks.")
@json_option
@click.pass_context
def doctor(
    context: click.Context,
    fix: bool,
    mode: str | None,
    agent: str | None,
    store: str | None,
    all_agents: bool,
    origin: str | None,
    as_json: bool,
) -> None:
    """Check the config and the stores, and import those that Node wrote.

    With no flag it changes nothing. Whatever was lost or skipped, or would keep the gateway from
    starting, is named, and the exit status is then 1.

    \b
    Examples:
      openclaw doctor --fix
      openclaw doctor --session-sqlite import --from /mnt/old/.openclaw
      openclaw doctor --session-sqlite restore --session-sqlite-all-agents
    """
    if problem := _misuse(fix, mode, [agent is not None, store is not None, all_agents], origin):
        terminal.fail(problem)
        context.exit(_EXIT_MISUSED)
    repair = None
    if mode is None:
        config, repair = _checked_config(context.obj, fix=fix)
        fix = fix and not repair.blockers
        mode, all_agents = "import" if fix else "dry-run", True
    else:
        config = load_config()
    origin = origin and config.paths.expand(origin)
    pairs = _pairs(Selection(config, agent, all_agents, store), origin)
    old = None if store else origin or config.paths.state
    if mode in checks.WRITING_MODES:
        for state in {config.paths.state, *(target.state for _, target in pairs if target.state)}:
            gateway_lock.refuse_while_gateway_runs(state)
    if mode == "import":
        with ProgressBar() as bar:

            def start(location: Location, size: int) -> None:
                bar.start(f"Importing {location.agent_id}", size)

            outcome = checks.import_all(
                config, pairs, start, bar.advance, lists_files=as_json, old_directory=old
            )
    else:
        outcome = checks.run_mode(mode, config, pairs)
        if mode == "dry-run" and old:
            checks.add_extras(outcome, config, old, pairs, is_dry_run=True)
    left = []
    if mode in ("import", "dry-run") and outcome.reports:
        sources = [source for source, target in pairs if not old_state.refusal(source, target)]
        left = not_imported(origin or config.paths.state, sources, is_copy=bool(origin))
    if as_json:
        document: dict[str, Any] = _document(mode, outcome) | {
            "alsoImported": outcome.extras,
            "notImported": outcome.problems + left,
        }
        if repair:
            document["totals"]["issues"] += len(repair.blockers)
            document["config"] = msgspec.to_builtins(repair) | {
                "path": config.paths.config,
                "ignored": ignored_settings(config),
                "ownerAdvice": Rules(config).owner_advice(),
            }
        terminal.print_json(document)
    else:
        terminal.print_lines(_config_lines(config, repair, fix) if repair else ())
        terminal.print_lines(_lines(mode, outcome.reports, config, repair))
        terminal.print_lines(_untouched_line(mode, report) for report in outcome.untouched)
        terminal.print_lines(outcome.extras)
        if not (origin or store or all_agents or agent):
            terminal.print_lines(_other_agents_lines(config, pairs))
        terminal.print_lines(f"Not imported: {what}" for what in outcome.problems + left)
    is_unready = repair and (repair.blockers or (repair.changes and not fix))
    if is_unready or outcome.problems or any(report.issues for report in outcome.reports):
        context.exit(1)


def _checked_config(paths: Paths, *, fix: bool) -> tuple[Config, checks.ConfigRepair]:
    """Old settings are saved only if the gateway could then start, since Node may need them."""
    from openclaw.gateway.checks import (  # The other modes start faster.
        blockers,
        bridge_warnings,
        warnings,
    )

    config, repair = checks.load_upgraded(paths, os.environ, save=False)
    found = blockers(config)
    if fix and repair.changes and not found:
        config, repair = checks.load_upgraded(paths, os.environ, save=True)
    repair.blockers = found
    with suppress(ConfigError):  # That error is among the blockers.
        repair.warnings = [*warnings(Rules(config)), *bridge_warnings(config)]
    return config, repair


def _misuse(fix: bool, mode: str | None, selectors: list[bool], origin: str | None) -> str | None:
    if mode is None and any(selectors):
        return "--session-sqlite-agent, -store and -all-agents need --session-sqlite MODE"
    if mode is not None and mode not in checks.MODES:
        return f"--session-sqlite {mode}: the modes are {', '.join(checks.MODES)}"
    if sum(selectors) > 1:
        return "give only one of --session-sqlite-agent, -store and -all-agents"
    if fix and mode:
        return "--fix and --session-sqlite cannot be used together"
    if origin is not None and (selectors[1] or mode not in (None, *checks.MODES_WITH_ORIGIN)):
        return f"--from goes with {', '.join(checks.MODES_WITH_ORIGIN)}, and with no single store"
    return "--from cannot be empty" if origin == "" else None


def _pairs(selection: Selection, origin: str | None) -> list[checks.Pair]:
    """The source and the target of each selected store."""
    config, agent = selection.config, selection.agent
    if origin:
        pairs = checks.origins(config, origin, os.environ)
    elif selection.all_agents or agent is not None:
        pairs = [(location, location) for location in config.all_locations()]
    else:
        pairs = [(location, location) for location in selection.locations()]
    if agent is not None:
        pairs = [pair for pair in pairs if pair[0].agent_id == ids.agent_id(agent)]
        if not pairs:
            raise InvalidInputError(f"--session-sqlite-agent: there is no agent {agent!r}")
    return pairs


def _document(mode: str, outcome: checks.DoctorResult) -> dict[str, Any]:
    targets: list[dict[str, Any]] = msgspec.to_builtins(outcome.reports)
    totals: dict[str, int] = {"targets": len(targets)}
    for name, blank in msgspec.to_builtins(StoreReport("", "", "")).items():
        if type(blank) is int:
            totals[name] = sum(target[name] for target in targets)
        elif isinstance(blank, list):
            totals[name] = sum(len(target[name]) for target in targets)
    shown = [
        {name: value for name, value in target.items() if value is not None and name != "isTarget"}
        for target in targets
    ]
    run = {"migrationRun": outcome.run} if outcome.run else {}
    return {"mode": mode, **run, "targets": shown, "totals": totals}


def _config_lines(config: Config, repair: checks.ConfigRepair, fixed: bool) -> Iterator[str]:
    path = config.paths.config
    yield f"Config: {path}" + ("" if os.path.exists(path) else " (not there, so defaults apply)")
    for change in repair.changes:
        yield f"  updated: {change}" if fixed else f"  needs `openclaw doctor --fix`: {change}"
    for backup in repair.backups:
        yield f"  the file as it was, with its comments: {backup}"
    yield from (f"  the gateway cannot start: {blocker}" for blocker in repair.blockers)
    yield from (f"  warning: {warning}" for warning in repair.warnings)
    if advice := Rules(config).owner_advice():
        yield f"  {advice}"
    if ignored := ignored_settings(config):
        more = len(ignored) - _NAMED_MAX
        rest = f" and {more} more (see --json)" if more > 0 else ""
        yield f"  without effect here: {', '.join(ignored[:_NAMED_MAX])}{rest}"


def _lines(
    mode: str, reports: list[StoreReport], config: Config, repair: checks.ConfigRepair | None
) -> Iterator[str]:
    blockers, warnings = (repair.blockers, repair.warnings) if repair else ([], [])
    issues = len(blockers) + sum(len(report.issues) for report in reports)
    counts = [counted(len(reports), "store"), counted(issues, "issue")]
    counts += [counted(len(warnings), "warning")] if warnings else []
    yield f"{mode}: {', '.join(counts)}"
    for report in reports:
        yield f"{report.agent_id}: {_counts(mode, report)}"
        yield f"  {counted(report.sqlite_entries, 'session')} in {report.sqlite_path}"
        yield from (f"  {note}" for note in _notes(report, config))
        yield from (f"  {issue.line()}" for issue in (*report.issues, *report.notices))
    if blockers:
        yield "Nothing was changed. Mend what keeps the gateway from starting, and run this again."
    elif mode == "dry-run" and any(report.legacy_entries for report in reports):
        yield "Nothing was changed. To import: openclaw doctor --fix"


def _untouched_line(mode: str, report: StoreReport) -> str:
    ours = f"{report.agent_id}: {counted(report.sqlite_entries, 'session')} in {report.sqlite_path}"
    if mode == "dry-run":
        return f"{ours}, checked and sound"
    return f"{ours}, and no store of Node's to {mode}"


def _other_agents_lines(config: Config, pairs: list[checks.Pair]) -> Iterator[str]:
    selected = {target.database for _, target in pairs}
    if others := [each for each in config.all_locations() if each.database not in selected]:
        names = ", ".join(each.agent_id for each in others[:_NAMED_MAX])
        yield f"Other agents were left out ({names}): add --session-sqlite-all-agents"


def _counts(mode: str, report: StoreReport) -> str:
    found = counted(report.legacy_entries, "session")
    if mode == "import":
        events = counted(report.imported_transcript_events, "event")
        return f"imported {report.imported_entries:,} of {found}, with {events}"
    if mode in ("dry-run", "validate"):
        if not report.legacy_entries:
            return "no session of Node's"
        events = counted(report.validated_transcript_events, "event")
        return f"{report.validated_entries:,} of {found} are sound, with {events}"
    if mode == "compact":
        return f"gave back {cells.size(report.reclaimed_bytes)}"
    if mode == "inspect":
        return f"{found} in Node's store"
    return f"moved back {counted(report.restored_files, 'file')}"


def _notes(report: StoreReport, config: Config) -> Iterator[str]:
    if stats := report.db_stats:
        sizes = f"{cells.size(stats.db_size_bytes)}, WAL {cells.size(stats.wal_size_bytes)}"
        yield f"database {sizes}, integrity {stats.integrity_check}"
    if report.import_archive:
        yield f"{counted(report.archived_files, 'original')} moved to {report.import_archive}"
    if report.packed_transcripts:
        what = counted(report.packed_transcripts, "orphaned or archived transcript")
        yield f"{what} packed: see `openclaw sessions restore --list`"
    for path in report.unreferenced_jsonl_files + report.archived_unreferenced_jsonl_files:
        yield f"{os.path.basename(path)} belongs to no session"
    if report.due_for_packs:
        what = counted(report.due_for_packs, "session")
        yield f"session.maintenance will move {what} into packs: see `sessions cleanup --dry-run`"
    if report.due_for_destruction:
        yield f"session.maintenance will destroy for good: {report.due_for_destruction}"
    if report.imported_entries and report.agent_id not in config.settings.roster:
        yield f"add {report.agent_id} to agents.entries for `--agent` and `--all-agents` to see it"
