"""The rows of `sessions.removed`. Their labels and titles are only in the packs themselves."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from openclaw.config.settings import Settings
from openclaw.errors import StoreError
from openclaw.gateway.titles import TextFilter, title_of
from openclaw.maintenance import removals
from openclaw.sessions.entry import parse_entry
from openclaw.store.contract import Store
from openclaw.store.matching import KeyPattern
from openclaw.store.packs import reasons
from openclaw.store.types import PackRecord


def removed_rows(
    settings: Settings, store: Store, pattern: KeyPattern, wanted: TextFilter
) -> Iterator[dict[str, Any]]:
    """The most recently removed first."""
    plain = wanted.plain.encode()
    for record in store.pack_index.newest_first():
        if record.reason == reasons.FILE or not pattern.matches(record.key):
            continue
        narrow, title = _entry_and_title(settings, store, record)
        if not (wanted.is_in(record.key, title) or plain in narrow.lower()):
            continue
        if wanted.fits(record.key, entry := parse_entry(narrow), title.lower):
            names = {"label": entry.label, "displayName": entry.display_name, "derivedTitle": title}
            row = removals.describe(store.location.agent_id, record)
            yield row | {name: value for name, value in names.items() if value}


def _entry_and_title(settings: Settings, store: Store, record: PackRecord) -> tuple[bytes, str]:
    with suppress(StoreError):  # A damaged pack's records are still listed, by their keys.
        narrow = store.packs.entry_of(record)
        return narrow, title_of(
            settings, record.key, lambda: store.packs.read(record).session.transcripts
        )
    return b"{}", ""
