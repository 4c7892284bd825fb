"""Decides which rows a cleanup removes and why, from the store, the settings and the time."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from _fastcore import flags, prune
from _fastcore.glob import Globs
from _fastcore.keys import normalize, split
from openclaw.clock import DAY_MS
from openclaw.config import ids
from openclaw.config.retention import Retention
from openclaw.config.settings import Settings
from openclaw.sessions.entry import parse_entry
from openclaw.sessions.keys import main_key
from openclaw.sessions.people import People
from openclaw.store.contract import Store
from openclaw.store.matching import key_spellings
from openclaw.store.packs import reasons
from openclaw.store.types import Columns, Query

_PROBE_RETENTION_MS = DAY_MS

KEEP, ERASE = "keep", "erase"
_ACTIONS = {
    prune.KEEP: KEEP,
    prune.MISSING: reasons.MISSING,
    prune.DM_SCOPE: reasons.DM_SCOPE,
    prune.MODEL_RUN: reasons.MODEL_RUN,
    prune.STALE: reasons.STALE,
    prune.FINISHED: reasons.FINISHED,
    prune.CAPPED: reasons.CAPPED,
    prune.ERASED: ERASE,
}


class PlanRequest(Struct, frozen=True):
    agent_id: str
    now: int
    active_keys: tuple[str, ...] = ()
    fix_missing: bool = False
    fix_dm_scope: bool = False
    prunes: bool = True  # if false, only the two `fix_` repairs remove rows
    after_write: bool = False  # a running gateway lets rows pile up, and cuts back in batches
    recorded_owner: tuple[str, ...] = ()
    erase_before: int = 0  # rows last written before this time are erased, and not packed


class Plan:
    def __init__(
        self,
        selection: prune.Selection,
        columns: Columns,
        erased: Sequence[int],
        restored: Sequence[int],
    ) -> None:
        self._selection = selection
        self.revision, self.rows_before = columns.revision, len(columns.ids)
        self.erased_ids, self.restored = erased, set(restored)
        self.counts = {action: selection.count(code) for code, action in _ACTIONS.items()}
        self.places_used = selection.places_used()

    def action(self, row_id: int) -> str:
        return _ACTIONS[self._selection.action(row_id)]

    def keeps(self, row_id: int) -> bool:
        """A row that was created after the plan is kept too."""
        try:
            return self.action(row_id) == KEEP
        except KeyError:
            return True

    def removed_ids(self) -> "array[int]":
        return self._selection.removed()


class LabelCount(Struct):
    label: str | None  # None for all sessions that have none
    kept: int
    removed: int


def by_label(store: Store, plan: Plan) -> list[LabelCount]:
    """The counts sorted by label, followed by the count of sessions without a label."""
    counts: Counter[tuple[str, bool]] = Counter()
    for row in store.rows(Query(with_flags=flags.LABELLED)):
        counts[(parse_entry(row.entry).label or "").strip(), plan.keeps(row.id)] += 1
    labels = sorted({label for label, _ in counts} - {""})
    tallies = [LabelCount(label, counts[label, True], counts[label, False]) for label in labels]
    kept = plan.counts[KEEP] - sum(each.kept for each in tallies)
    removed = plan.rows_before - plan.counts[KEEP] - sum(each.removed for each in tallies)
    return [*tallies, LabelCount(None, kept, removed)] if kept or removed else tallies


def is_due(store: Store, settings: Settings, now: int) -> bool:
    """Whether a plan after a write might remove a row. This is far cheaper than planning."""
    retention = settings.session.maintenance.retention
    held = flags.ARCHIVED | flags.PINNED | flags.RUNNING | flags.LOCKED
    lasting = flags.GLOBAL | flags.MAIN | (0 if retention.rules else flags.DURABLE)
    periods = [retention.prune_after_ms, *(rule.prune_after_ms for rule in retention.rules)]
    shortest = min(filter(None, periods))
    ages = [(flags.SYNTHETIC, held, shortest), (0, held | lasting, shortest)]
    if settings.cron.period_ms:
        ages.append((flags.CRON_RUN | flags.FINISHED_RUN, held, settings.cron.period_ms))
    with store.snapshot():
        if store.count(Query(without_flags=flags.ARCHIVED)) >= retention.cap_trigger:
            return True
        oldest = ((store.oldest(wanted, unwanted), age) for wanted, unwanted, age in ages)
        return any(at is not None and at < now - age for at, age in oldest)


def make_plan(store: Store, settings: Settings, request: PlanRequest) -> Plan:
    with store.snapshot():
        columns = store.columns()
        selection = prune.Selection(columns.ids, columns.updated_at, columns.flags)
        selection.mark(_with_ancestors(store, request.active_keys), flags.IN_USE)
        if main := store.get(main_key(settings, request.agent_id)):
            selection.mark([main.id], flags.MAIN)
        if request.fix_missing:
            selection.mark(store.ids_without_messages(), flags.NO_MESSAGES)
        if request.fix_dm_scope:
            selection.mark(_unreachable_dms(store, settings, request), flags.UNREACHABLE)
        selection.repair()
        period = settings.session.maintenance.retention.prune_after_ms
        restored = store.restored_since(request.now - period)
        live = sorted(set(restored).intersection(columns.ids)) if restored else ()
        erased = _prune(store, selection, settings, request, live) if request.prunes else ()
    return Plan(selection, columns, erased, restored)


def _prune(
    store: Store,
    selection: prune.Selection,
    settings: Settings,
    request: PlanRequest,
    restored: Sequence[int],
) -> Sequence[int]:
    """Run the phases that a mode of `warn` skips. Return the ids of the rows to erase."""
    retention, now = settings.session.maintenance.retention, request.now
    too_many = retention.cap_trigger if request.after_write else retention.max_entries + 1
    rules = _match_rules(store, selection, retention) if retention.rules else None
    erased = selection.erase(request.erase_before, restored) if request.erase_before else ()
    if request.after_write:
        # Like an archived row, a restored one is left alone and takes no place in the cap.
        selection.mark(restored, flags.ARCHIVED)
    is_over_cap = selection.places_used() >= too_many
    if is_over_cap:
        selection.drop_probes(now - _PROBE_RETENTION_MS)
    periods = [*(rule.prune_after_ms or 0 for rule in retention.rules), retention.prune_after_ms]
    selection.drop_stale(array("q", [now - period for period in periods]), rules)
    if settings.cron.period_ms:
        selection.drop_cron_runs(now - settings.cron.period_ms, rules)
    if is_over_cap and selection.places_used() >= too_many:
        selection.cap(retention.max_entries, store.ids_at)
    return erased


def _rule_finder(retention: Retention) -> Callable[[list[str]], list[int]]:
    """A function that gives the index of each key's first matching rule, or -1."""
    spellings = [
        (index, spelling)
        for index, rule in enumerate(retention.rules)
        for spelling in key_spellings(rule.pattern)
    ]
    globs = Globs(spelling for _, spelling in spellings)
    rule_of = [index for index, _ in spellings] + [-1]
    return lambda keys: [rule_of[hit] for hit in globs.first(keys)]


def _never_rules(retention: Retention) -> set[int]:
    return {index for index, rule in enumerate(retention.rules) if rule.prune_after_ms is None}


def kept_for_ever(retention: Retention) -> Callable[[str], bool]:
    rules_of, never = _rule_finder(retention), _never_rules(retention)
    return lambda key: rules_of([key])[0] in never


def _match_rules(store: Store, selection: prune.Selection, retention: Retention) -> "array[int]":
    """The index of each row's first matching rule, or -1. Marks rows that are kept for ever."""
    rules_of, never, found = _rule_finder(retention), _never_rules(retention), array("q")
    for row_ids, keys in store.key_batches():
        rules = rules_of(keys)
        kept = (row_id for row_id, rule in zip(row_ids, rules, strict=True) if rule in never)
        selection.mark(kept, flags.IN_USE)
        found.extend(rules)
    return found


def _with_ancestors(store: Store, keys: Iterable[str]) -> set[int]:
    found: set[int] = set()
    for key in keys:
        row = store.get(key)
        while row and row.id not in found:
            found.add(row.id)
            parent = parse_entry(row.entry).parent_session_key
            row = store.get(normalize(parent)) if parent else None
    return found


def _unreachable_dms(store: Store, settings: Settings, request: PlanRequest) -> Iterator[int]:
    scope, agent_id = settings.session.dm_scope, request.agent_id
    if scope not in (None, "main"):
        return
    # The scopes that a binding can still give this agent's DMs, each with its channel.
    bound = {
        (binding.session.dm_scope, normalize(binding.match.channel))
        for binding in settings.bindings
        if settings.agent_or_default(binding.agent_id) == agent_id
    }
    people = People(settings, request.recorded_owner)
    for row_ids, keys in store.key_batches(with_flags=flags.PEER_DM):
        for row_id, key in zip(row_ids, keys, strict=True):
            owner, rest = split(key)
            *place, _, peer = rest.split(":")
            if not place:
                is_reachable = any(each == "per-peer" for each, _ in bound)
            elif len(place) == 2:
                is_reachable = ("per-account-channel-peer", place[0]) in bound
            else:
                is_stranger = scope is None and not people.is_owner_key(place[0], peer)
                is_reachable = is_stranger or ("per-channel-peer", place[0]) in bound
            if not is_reachable and ids.agent_id(owner) == agent_id:
                yield row_id
