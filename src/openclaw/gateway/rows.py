"""Sessions as the protocol shows them."""

from collections.abc import Callable, Hashable
from typing import Any

from msgspec import Raw

from _fastcore import flags
from openclaw import clock
from openclaw.client.protocol import encode
from openclaw.config.settings import Settings
from openclaw.sessions.entry import Row, kind_of, parse_entry
from openclaw.sessions.keys import is_main
from openclaw.sessions.models import Models
from openclaw.sessions.summary import agent_of

_CACHED_ROWS_MAX = 4096
_SETTLED_MS = 1000

Fields = dict[str, Any]


class RowEncoder:
    def __init__(self, settings: Settings, models: Models) -> None:
        self._settings, self._models = settings, models
        self._cache: dict[Hashable, tuple[bytes, Raw]] = {}

    def encoded(self, row: Row, agent_id: str) -> Raw:
        """The result is cached, as lists show the same newest rows often and few of them change."""
        cached = self._cache.get((agent_id, row.key))
        if cached is None or cached[0] != row.entry:
            return self._remember((agent_id, row.key), row, self.fields(row, agent_id))
        return cached[1]

    def encoded_with(
        self, row: Row, agent_id: str, variant: Hashable, read_extra: Callable[[], Fields]
    ) -> Raw:
        """Like `encoded`, plus fields from the transcript. `variant` says which, for the cache."""
        cached = self._cache.get((agent_id, row.key, variant))
        if cached and cached[0] == row.entry:
            return cached[1]
        fields = self.fields(row, agent_id) | read_extra()
        # A recent row is not cached: another message in the same millisecond keeps its entry equal.
        if row.flags & flags.INCOGNITO or row.updated_at > clock.now_ms() - _SETTLED_MS:
            return Raw(encode(fields))
        return self._remember((agent_id, row.key, variant), row, fields)

    def _remember(self, name: Hashable, row: Row, fields: Fields) -> Raw:
        if len(self._cache) >= _CACHED_ROWS_MAX:
            self._cache.clear()
        self._cache[name] = row.entry, (encoded := Raw(encode(fields)))
        return encoded

    def fields(self, row: Row, agent_id: str) -> Fields:
        entry, agent_id = parse_entry(row.entry), agent_of(row.key, agent_id)
        model = self._models.resolve(agent_id, entry)
        optional = {
            "label": entry.label,
            "displayName": entry.display_name,
            "category": entry.category,
            "icon": entry.icon,
            "channel": entry.channel,
            "parentSessionKey": entry.parent_session_key,
            "spawnedBy": entry.spawned_by,
            "archivedAt": entry.archived_at,
            "pinnedAt": entry.pinned_at,
            "lastInteractionAt": entry.last_interaction_at,
            "inputTokens": entry.input_tokens,
            "outputTokens": entry.output_tokens,
            "totalTokens": entry.total_tokens,
            "abortedLastRun": entry.aborted_last_run,
            "status": entry.status,
            "thinkingLevel": entry.thinking_level,
            "verboseLevel": entry.verbose_level,
            "sendPolicy": entry.send_policy,
            "incognito": bool(row.flags & flags.INCOGNITO) or None,
            "isMain": is_main(self._settings, row.key) or None,
        }
        return {
            "key": row.key,
            "agentId": agent_id,
            "sessionId": entry.session_id,
            "kind": kind_of(row.flags),
            "updatedAt": row.updated_at,
            "archived": bool(row.flags & flags.ARCHIVED),
            "pinned": bool(row.flags & flags.PINNED),
            "unread": entry.marked_unread_at is not None,
            "modelProvider": model[0],
            "model": model[1],
            "contextTokens": self._models.context_tokens(entry, model),
            "totalTokensFresh": entry.has_fresh_total,
            "hasActiveRun": bool(row.flags & flags.RUNNING),
            **{name: value for name, value in optional.items() if value is not None},
        }

    def defaults(self) -> Fields:
        provider, model = self._models.default(self._settings.default_agent)
        window = self._models.window((provider, model))
        return {"modelProvider": provider, "model": model, "contextTokens": window}
