"""What `sessions cleanup --dry-run` prints."""

import sys
from collections.abc import Iterator

from openclaw.cli import cells, terminal
from openclaw.cli.fitted_table import fitted
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.maintenance import cleanup
from openclaw.maintenance.cleanup import Options, Summary
from openclaw.maintenance.plan import KEEP, Plan, by_label
from openclaw.plurals import counted
from openclaw.sessions.entry import Row, parse_entry
from openclaw.sessions.models import Models
from openclaw.sessions.summary import flag_words
from openclaw.store.contract import Store
from openclaw.store.types import Query


def preview(config: Config, location: Location, options: Options, as_json: bool) -> Summary:
    with cleanup.preview(location, config, options, terminal.warn) as seen:
        if not as_json:
            models = Models(config.settings)
            terminal.print_lines(_planned(seen.summary))
            terminal.print_lines(_table(seen.store, seen.plan, models, location, options.now))
            if keys := seen.destruction.keys():
                terminal.print_lines(
                    ["", "These would be destroyed, and not kept in a pack:", *keys]
                )
    return seen.summary


def _planned(summary: Summary) -> Iterator[str]:
    yield f"Store: {summary.store_path}"
    hint = " (a real run removes nothing without --enforce)" if summary.mode == "warn" else ""
    yield f"Mode: {summary.mode}{hint}"
    yield f"Sessions: {summary.before_count} -> {summary.after_count}"
    yield f"Without messages: {summary.missing}"
    yield f"Unreachable DMs: {summary.dm_scope_retired}"
    yield f"Model-run probes: {summary.model_run_pruned}"
    yield f"Too old: {summary.pruned}"
    yield f"Finished runs: {summary.finished_runs}"
    yield f"Over the cap: {summary.capped}"
    if summary.erased:
        yield f"Past eraseAfter: {summary.erased}"
    yield from file_lines(summary)
    if summary.destroyed:
        yield f"To destroy no more than this, run it with --preview {summary.preview_id}"


def file_lines(summary: Summary) -> Iterator[str]:
    yield f"Into a pack, restorable: {counted(summary.packed, 'session')}"
    yield f"Destroyed for good: {summary.destroyed.described()}"
    swept, expired = summary.unreferenced_artifacts, summary.expired_archives
    if swept.removed_files:
        yield f"Unreferenced files: {swept.removed_files} ({cells.size(swept.freed_bytes)})"
    if expired.removed_files or expired.removed_entries:
        yield f"Expired archives: {expired.removed_files + expired.removed_entries}"
    if disk := summary.disk_budget:
        freed = f"; the budget freed {cells.size(disk.freed_bytes)}" if disk.freed_bytes else ""
        yield f"Disk: {cells.size(disk.total_bytes_after)} of {cells.size(disk.max_bytes)}{freed}"
    yield from (f"Warning: {warning}" for warning in summary.warnings)


def _table(store: Store, plan: Plan, models: Models, location: Location, now: int) -> Iterator[str]:
    if not plan.rows_before:
        return

    def described(row: Row) -> tuple[str, ...]:
        entry, age = parse_entry(row.entry), cells.age(now - row.updated_at)
        model = models.resolve(location.agent_id, entry)[1]
        return plan.action(row.id), row.key, age, model, " ".join(flag_words(entry))

    heads, rows = ("Action", "Key", "Age", "Model", "Flags"), map(described, store.rows(Query()))
    yield ""
    if sys.stdout.isatty():
        yield from fitted(heads, rows, ("Flags", "Model"))
    else:  # A script gets exactly Node's table.
        layout = "{:18} {:26} {:9} {:14} {}".format
        yield layout(*heads)
        yield from (layout(action, cells.key_cell(key), *rest) for action, key, *rest in rows)
    yield from _label_summary(store, plan)


def _label_summary(store: Store, plan: Plan) -> Iterator[str]:
    rows = [(each.label or "(no label)", each.kept, each.removed) for each in by_label(store, plan)]
    kept, removed = plan.counts[KEEP], plan.rows_before - plan.counts[KEEP]
    width = min(40, max(len(row[0]) for row in rows))
    yield ""
    for label, *counts in [("Label", "Kept", "Removed"), *rows, ("Total", kept, removed)]:
        yield f"{label:{max(width, 5)}} {counts[0]:>8} {counts[1]:>8}"
