"""A summary of what a cleanup would do, whose size does not grow with the number of sessions."""

from heapq import nsmallest

from msgspec import Struct

from openclaw.config.paths import Location
from openclaw.maintenance import cleanup
from openclaw.maintenance.jobs import JobContext
from openclaw.maintenance.plan import LabelCount, by_label
from openclaw.sessions.entry import parse_entry
from openclaw.store.types import Query

_LABELS_MAX = 50
_EXAMPLES_MAX = 20


class Example(Struct, rename="camel"):
    key: str
    label: str | None
    action: str
    updated_at: int


class CleanupPreview(Struct, rename="camel"):
    summary: cleanup.Summary
    actions: dict[str, int]
    labels: list[LabelCount]  # the labels that would lose the most sessions
    labels_left_out: int
    examples: list[Example]  # the newest sessions that would be removed
    destroyed_keys: list[str]  # the first of the sessions that would be destroyed


class PreviewCleanup(Struct, tag=True):
    """A job for the gateway's job process. It writes nothing."""

    location: Location
    options: cleanup.Options

    def perform(self, context: JobContext) -> CleanupPreview:
        with cleanup.preview(
            self.location, context.config, self.options, context.warn
        ) as previewed:
            summary, plan, store = previewed.summary, previewed.plan, previewed.store
            destroyed = previewed.destruction.keys()
            tallies = by_label(store, plan)
            shown = nsmallest(_LABELS_MAX, tallies, key=lambda each: (-each.removed, -each.kept))
            removed = plan.removed_ids()
            examples = [
                Example(row.key, parse_entry(row.entry).label, plan.action(row.id), row.updated_at)
                for row in (store.rows(Query(ids=removed), _EXAMPLES_MAX) if removed else ())
            ]
        return CleanupPreview(
            summary,
            plan.counts,
            shown,
            len(tallies) - len(shown),
            examples,
            destroyed[:_EXAMPLES_MAX],
        )
