"""Compacts a turn's session: ahead of the model's limit, after an overflow, or on request."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from openclaw import clock
from openclaw.agent.context import compaction
from openclaw.agent.context.compaction import Budget
from openclaw.agent.context.reading import ModelContext, item_of
from openclaw.agent.context.repair import repaired
from openclaw.agent.model.completion import Completion
from openclaw.agent.model.errors import ModelError
from openclaw.agent.model.failover import Failover
from openclaw.agent.model.prompt import Prompt
from openclaw.agent.record import TurnRecord
from openclaw.engine.batch import WriteBatch
from openclaw.engine.rules import Rules
from openclaw.errors import ConfigError
from openclaw.sessions.entry import Entry
from openclaw.sessions.silence import to_deliver

_log = logging.getLogger("openclaw.agent")
_NO_ORIGIN = ("-", "-", "-")


class Compactor:
    """It changes `context` in place. `models_for` gives the named model, or else the turn's."""

    def __init__(
        self,
        record: TurnRecord,
        rules: Rules,
        context: ModelContext,
        fixed_tokens: int,
        models_for: Callable[[str], Failover],
    ) -> None:
        self._record, self._rules, self._context = record, rules, context
        self._settings, self._models_for = rules.turns.agents.defaults.compaction, models_for
        self._budget = Budget.of(self._settings, record.window, fixed_tokens)

    async def ahead_of_limit(self, entry: Entry, system: str) -> None:
        tokens = self._context.tokens(self._budget.fixed)
        if not self._settings.enabled or tokens < entry.compact_after_tokens:
            return
        if not (start := self._budget.start_ahead_of_limit(self._context)):
            return
        await self._flush_memory(entry, system)
        try:
            await self.compact(start)
        except (ModelError, ConfigError, TimeoutError) as error:  # The prompt may still fit.
            _log.warning("a compaction has failed (%s)", type(error).__name__)
            await self._change(compactAfterTokens=(tokens + self._budget.window) // 2)

    async def after_overflow(self, attempt: int) -> bool:
        """Keep less with each attempt. Return False if no compaction can help."""
        items = self._context.items
        keep_tokens = min(self._budget.keep, sum(item.tokens for item in items)) // 4**attempt
        return bool(await self.compact(self._budget.helpful_start(items, keep_tokens)))

    async def compact(self, start: int, instructions: str = "") -> dict[str, Any]:
        """Replace the items before `start` by a summary."""
        context, fixed = self._context, self._budget.fixed
        if not start:
            return {}
        models, before = self._models_for(self._settings.model), context.tokens(fixed)
        older, last_id = ModelContext(context.summary, context.items[:start]), context.items[-1].id
        window = self._rules.models.window(models.endpoint.model)
        async with asyncio.timeout(self._settings.timeout_seconds):
            ask = partial(self._ask, models)
            summary = await compaction.summarise(ask, older, window, instructions)
        kept = [replace(item, reported_tokens=0) for item in context.items[start:]]
        context.summary, context.items = summary, kept
        after = context.tokens(fixed)

        def store(batch: WriteBatch) -> None:
            if draft := self._record.own_draft(batch):
                first = kept[0].id if kept else draft.id_after(last_id)
                draft.add_event(
                    "compaction", summary=summary, firstKeptEntryId=first, tokensBefore=before
                )
                count = draft.entry.compaction_count + 1
                draft.touch(
                    compactionCount=count,
                    totalTokens=after,
                    totalTokensFresh=True,
                    compactAfterTokens=None,
                )

        await self._record.run.writer.write(store)
        return {"summary": summary, "tokensBefore": before, "tokensAfter": after}

    async def _ask(self, models: Failover, prompt: Prompt) -> Completion:
        completion = await models.complete(lambda _: prompt)
        self._record.add_side_call(models.endpoint, completion)
        return completion

    async def _change(self, **changes: Any) -> None:
        def job(batch: WriteBatch) -> None:
            if draft := self._record.own_draft(batch):
                draft.touch(**changes)

        await self._record.run.writer.write(job)

    async def _flush_memory(self, entry: Entry, system: str) -> None:
        """Once for each compaction, the model may save notes that outlast the summary."""
        run, flush, cycle = self._record.run, self._settings.memory_flush, entry.compaction_count
        is_done = entry.memory_flush_compaction_count == cycle
        may_write = run.request.is_private and not (
            run.request.is_background or run.writer.is_incognito
        )
        if is_done or not (flush.enabled and may_write):
            return
        question = item_of({"role": "system", "content": compaction.FLUSH_REQUEST})
        items = [*self._context.items[:-1], question]
        tail = compaction.summary_section(self._context.summary)
        prompt = Prompt(system=system, system_tail=tail, messages=repaired(items, _NO_ORIGIN, {}))
        with suppress(ModelError, ConfigError, OSError):  # The workspace may be read-only.
            completion = await self._ask(self._models_for(flush.model), prompt)
            if completion.finish == "stop" and (notes := to_deliver(completion.text)):
                workspace = self._rules.workspace(run.request.agent_id)
                await asyncio.to_thread(workspace.add_notes, notes, entry.session_id)
        await self._change(memoryFlushAt=clock.now_ms(), memoryFlushCompactionCount=cycle)
