"""`doctor`: one mode, run over several stores."""

import os
from collections.abc import Callable, Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from openclaw import clock, files
from openclaw.config import loading
from openclaw.config.loading import Config
from openclaw.config.paths import Location, Paths, config_in
from openclaw.config.rewriting import rewrite
from openclaw.config.upgrades import upgrade, upgrade_part
from openclaw.errors import InvalidInputError
from openclaw.maintenance import directory
from openclaw.maintenance.destruction import plan_cleanup
from openclaw.maintenance.plan import PlanRequest
from openclaw.migrate import inspection, node_state, old_state, repair
from openclaw.migrate.importing import ImportRun, import_store
from openclaw.migrate.report import StoreReport
from openclaw.migrate.source import Advance
from openclaw.store.opening import open_at

_READERS = {
    "inspect": inspection.inspect,
    "dry-run": inspection.dry_run,
    "validate": inspection.validate,
}
_REPAIRS = {"compact": repair.compact, "recover": repair.recover, "restore": repair.roll_back}
MODES_WITH_ORIGIN = (*_READERS, "import")
WRITING_MODES = ("import", *_REPAIRS)
MODES = (*_READERS, *WRITING_MODES)

_EXTRAS = ("state", "cron", "credentials", "telegram", "media")  # in Node's state directory

Pair = tuple[Location, Location]  # where Node's store is, and where ours is


class ConfigRepair(Struct):
    changes: list[str]
    backups: list[str]
    blockers: list[str] = []  # These keep the gateway from starting.
    warnings: list[str] = []


class MigrationRun(Struct, rename="camel"):
    run_id: str
    manifest_path: str


class DoctorResult(Struct):
    reports: list[StoreReport]
    run: MigrationRun | None = None
    extras: list[str] = []  # what came in beside the sessions
    problems: list[str] = []  # what of that could not be read
    untouched: list[StoreReport] = []  # our stores for which the mode found nothing of Node's


def load_upgraded(
    paths: Paths, env: Mapping[str, str], *, save: bool
) -> tuple[Config, ConfigRepair]:
    """Load the config with old settings updated. `save` writes it only if the result is valid."""
    document = loading.read_document(paths, env)
    data, changes = upgrade(document.data if document else {})
    config = loading.from_data(data, paths, env)
    if not (save and changes and document):
        return config, ConfigRepair(changes, [])
    backups = rewrite(document, lambda part: upgrade_part(part, document.data))
    return loading.load(paths, env), ConfigRepair(changes, backups)


def origins(config: Config, old: str, env: Mapping[str, str]) -> list[Pair]:
    """The stores of another state directory, each with the store that it is imported into."""
    if not os.path.isdir(old):
        raise InvalidInputError(f"--from {old} is not a directory")
    state = config.paths.state
    if os.path.realpath(old) == os.path.realpath(state):
        raise InvalidInputError("--from names this very state directory: leave it out")
    old_paths = Paths(config.paths.home, old, config_in(old))
    found = old_state.stores(old, load_upgraded(old_paths, env, save=False)[0].all_locations())
    found = [replace(each, url="") for each in found]  # Node keeps nothing in PostgreSQL
    pairs = [(each, config.location(each.agent_id)) for each in found]
    for _, target in pairs:
        if files.is_within(target.database, old) and not files.is_within(target.database, state):
            raise InvalidInputError(f"session.store leads into {old}, which must stay untouched")
    return pairs


def run_mode(mode: str, config: Config, pairs: Sequence[Pair]) -> DoctorResult:
    """Run any mode other than import."""
    if mode in _READERS:
        reports = [old_state.refusal(*pair) or _READERS[mode](*pair) for pair in pairs]
    else:
        if mode != "compact" and not all(target.is_in_files for _, target in pairs):
            raise InvalidInputError(
                f"{mode} is for a store in files. PostgreSQL has its own tools to mend a database, "
                "and `openclaw sessions export --format legacy` is the way back to Node"
            )
        node_state.refuse_while_gateway_runs(config.paths)
        reports = [_REPAIRS[mode](target) for _, target in pairs]
    untouched = [report for report in reports if report.sqlite_entries and not report.is_target]
    return DoctorResult([report for report in reports if report.is_target], untouched=untouched)


def import_all(
    config: Config,
    pairs: Sequence[Pair],
    announce: Callable[[Location, int], None],
    advance: Advance,
    *,
    lists_files: bool,
    old_directory: str | None = None,
) -> DoctorResult:
    """From the directory `old_directory`, cron jobs, approved senders and media come too."""
    if any(origin == target for origin, target in pairs):
        node_state.refuse_while_gateway_runs(config.paths)
    now, outcome = clock.now_ms(), DoctorResult([])
    run_id = f"{clock.file_stamp(now)}-{os.urandom(3).hex()}"

    def record_run() -> None:
        outcome.run = outcome.run or _record(config, run_id, pairs)

    run = ImportRun(run_id, advance, announce, record_run, lists_files)
    for origin, target in pairs:
        report = old_state.refusal(origin, target) or import_store(origin, target, run)
        if report.is_target:
            outcome.reports.append(report)
        if report.imported_entries and report.sqlite_entries:
            with open_at(target) as store:
                destroys = config.settings.session.maintenance.retention.destroys
                found = directory.scan(store) if destroys else None
                request = PlanRequest(target.agent_id, clock.now_ms())
                plan, destruction = plan_cleanup(store, config.settings, request, found)
            report.due_for_packs = len(plan.removed_ids()) - destruction.moved_and_destroyed
            if counts := destruction.counts():
                report.due_for_destruction = counts.described()
    if old_directory:
        add_extras(outcome, config, old_directory, pairs, is_dry_run=False)
    return outcome


def add_extras(
    outcome: DoctorResult, config: Config, state: str, pairs: Sequence[Pair], *, is_dry_run: bool
) -> None:
    if (
        not any(os.path.exists(f"{state}/{name}") for name in _EXTRAS)
        and not config.settings.cron.store
    ):
        return
    from openclaw.maintenance.importing.extras import ExtrasImport  # It is slow to import.

    targets = {target.agent_id: target for _, target in pairs}
    filled = [
        targets[r.agent_id] for r in outcome.reports if r.imported_entries and r.agent_id in targets
    ]
    extras = ExtrasImport(config, state, targets, is_dry_run=is_dry_run)
    extras.run(() if is_dry_run else filled)
    outcome.extras, outcome.problems = extras.lines, extras.problems


def _record(config: Config, run_id: str, pairs: Sequence[Pair]) -> MigrationRun:
    """Write a manifest that tells the operator where files will be moved, with their names kept."""
    state = config.paths.state
    moves = [
        {
            "agentId": target.agent_id,
            "from": os.path.relpath(target.directory, state),
            "to": os.path.relpath(f"{target.import_archive}/{run_id}", state),
        }
        for _, target in pairs
        if os.path.exists(target.index)
    ]
    path = f"{state}/session-sqlite-migration-runs/{run_id}.json"
    with files.publish(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode({"runId": run_id, "moves": moves})))
    return MigrationRun(run_id, path)
