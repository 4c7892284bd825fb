"""One turn: compact if need be, ask the model, and collect the messages to store."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from openclaw import clock, limits
from openclaw.agent.context import compaction, prompt
from openclaw.agent.context.compaction import summarise
from openclaw.agent.context.reading import REASONING, ModelContext, item_of, read_context
from openclaw.agent.context.recall import recalled
from openclaw.agent.host import Host
from openclaw.agent.model.completion import Completion
from openclaw.agent.model.errors import ContextOverflowError, ModelError
from openclaw.agent.model.provider import Endpoint, Provider
from openclaw.agent.run import Run
from openclaw.agent.tools import calling
from openclaw.agent.tools.context import ToolContext
from openclaw.agent.trajectory import Trajectory
from openclaw.engine import messages
from openclaw.engine.batch import WriteBatch
from openclaw.engine.draft import SessionDraft
from openclaw.errors import NotFoundError
from openclaw.sessions.entry import ActiveRun, parse_entry
from openclaw.sessions.token_usage import Tokens, usage_field

_API = "openai-completions"
_OVERFLOW_COMPACTIONS_MAX = 3
# A turn reads and summarises at most this many context windows of an uncompacted transcript.
_WINDOWS_READ_MAX = 8


class Turn:
    def __init__(self, run: Run, host: Host, provider: Provider, session_id: str) -> None:
        rules, self._host = host.rules, host
        self.run, self.session_id = run, session_id
        self.added: list[dict[str, Any]] = []  # The messages to store.
        self.is_answered = False
        self.texts_stored = 0  # How many of `run.texts` are already in `added`.
        self.model = ("", "")
        self.tokens: Tokens = (0, 0, 0, 0)
        self.side_usage: list[dict[str, Any]] = []
        self.window = 0
        self.workspace = rules.workspace(run.request.agent_id)
        ids = {"traceId": session_id, "sessionId": session_id, "sessionKey": run.key}
        about = ids | {"runId": run.id, "workspaceDir": self.workspace.path}
        is_kept = rules.keeps_trajectories and not run.writer.is_incognito
        self.trajectory = Trajectory(about, is_kept=is_kept)
        self._rules, self._provider, self._request = rules, provider, run.request
        self._settings = rules.turns.agents.defaults

    def own_draft(self, batch: WriteBatch) -> SessionDraft | None:
        """The session's draft, or None if it was reset or deleted, or its run was ended as lost."""
        draft = batch.find(self.run.key)
        if not (draft and draft.entry.session_id == self.session_id):
            return None
        own = ActiveRun(batch.gateway_id, self.run.id) if batch.gateway_id else None
        return draft if draft.is_running and draft.entry.active_run == own else None

    def _load(self) -> None:
        store, request, models = self.run.writer.reader(), self._request, self._rules.models
        assert store
        with store.snapshot():
            head = store.head(self.run.key)
            if head is None or (entry := parse_entry(head.entry)).session_id != self.session_id:
                raise NotFoundError("the session has ended")
            self._row, self._entry = head, entry
            if request.model:
                self.model = models.choose(request.model)
            else:
                self.model = models.selected(request.agent_id, entry)
            self.window = models.window(self.model)
            if request.is_isolated:
                message = {"role": "user", "content": request.text} | request.fields
                self._context = ModelContext("", [item_of(message)])
            else:
                self._context = read_context(head.events, _WINDOWS_READ_MAX * self.window)
        system = self.workspace.system_prompt(is_private=request.is_private)
        self._system = f"{system}\n\n{request.instructions}".strip()
        self.trajectory.about.update(provider=self.model[0], modelId=self.model[1], modelApi=_API)

    def _endpoint(self, model_name: str = "") -> Endpoint:
        model = self._rules.models.choose(model_name) if model_name else self.model
        return self._provider.endpoint(self._rules, model)

    async def answer(self, notices: tuple[str, ...]) -> None:
        self._load()
        request, trajectory, settings = self._request, self.trajectory, self._settings.compaction
        endpoint = self._endpoint()
        trigger = "background" if request.is_background else "user"
        trajectory.note("session.started", trigger=trigger)
        trajectory.note("trace.metadata", model="/".join(self.model), contextWindow=self.window)
        threshold = compaction.threshold(settings, self.window)
        self._keep_tokens = min(settings.keep_recent_tokens, threshold // 2)
        if settings.enabled and self._context.tokens(self._system) >= threshold:
            await self._flush_memory()
            with suppress(ModelError, TimeoutError):  # The prompt may fit without compaction.
                await self._compact(compaction.first_kept(self._context.items, self._keep_tokens))
        row, permissions = self._row, self._rules.permissions
        names = permissions.offered(request.agent_id, row.key, row.flags, self._entry, self.model)
        trajectory.note("context.compiled", systemPrompt=self._system, tools=names)
        trajectory.note("prompt.submitted", prompt=request.text)
        lines = (f"System: {line}\n" for notice in notices for line in notice.splitlines())
        preface = await recalled(self._rules, self.run.writer, row, request, self.window)
        preface += "".join(lines)
        await self._converse(endpoint, preface, names)

    async def _converse(self, endpoint: Endpoint, preface: str, names: tuple[str, ...]) -> None:
        context = None
        for rounds_left in reversed(range(limits.TOOL_ROUNDS_MAX)):
            tools: dict[str, Any] = {"tools": calling.schemas(names)} if names else {}
            is_last = names and not rounds_left
            choice = {"tool_choice": "none"} if is_last else {}
            completion = await self._ask(endpoint, preface, tools | choice)
            if is_last and completion.calls:  # Some servers ignore tool_choice.
                completion = await self._ask(endpoint, preface, {})
            self._add(completion)
            if not completion.calls:
                self.is_answered = True
                return
            context = context or self._tool_context()
            for number, call in enumerate(completion.calls if rounds_left else ()):
                await self._call(context, call, names if number < limits.TOOL_CALLS_MAX else ())
        raise ModelError("the model kept calling tools")

    def _tool_context(self) -> ToolContext:
        viewer = self._rules.permissions.viewer(self._request.agent_id, self.run.key)
        # One byte for each token of the window lets a result fill about a quarter of the window.
        room = max(self.window, 4 * limits.KIB)
        return ToolContext(self._host, self._rules, self.run, self._entry, viewer, room)

    async def _call(
        self, context: ToolContext, call: dict[str, Any], offered: tuple[str, ...]
    ) -> None:
        name = call["name"]
        self.trajectory.note("tool.call", name=name)
        result = {"status": "forbidden", "error": "this tool is not on offer now"}
        if "partialArgs" in call:
            result = {"status": "error", "error": "the arguments are not a whole JSON object"}
        elif name in offered:
            result = await calling.call(context, name, call["arguments"])
        content = [{"type": "text", "text": msgspec.json.encode(result).decode()}]
        about = {"role": "toolResult", "toolCallId": call["id"], "toolName": name}
        outcome = {"content": content, "isError": "error" in result, "timestamp": clock.now_ms()}
        self.added.append(about | outcome)
        self.trajectory.note("tool.result", name=name, success="error" not in result)

    async def _ask(self, endpoint: Endpoint, preface: str, tools: dict[str, Any]) -> Completion:
        thinking = self._request.thinking or self._entry.thinking_level or ""
        for attempt in range(1, _OVERFLOW_COMPACTIONS_MAX + 2):
            try:
                return await self._provider.complete(
                    endpoint, self._messages(preface), self.run.add_text, thinking, tools
                )
            except ContextOverflowError:
                size = sum(item.tokens for item in self._context.items)
                keep_tokens = min(self._keep_tokens, size) // 4**attempt
                start = compaction.first_kept(self._context.items, keep_tokens)
                if attempt > _OVERFLOW_COMPACTIONS_MAX or not start:
                    break
                await self._compact(start)
        raise ContextOverflowError(
            "the conversation does not fit the model's context: shorten the message, or send /new"
        )

    def _messages(self, preface: str) -> list[dict[str, Any]]:
        pruning = self._settings.context_pruning
        context = prompt.pruned(self._context, pruning, self.window, clock.now_ms())
        context = ModelContext(context.summary, context.items + list(map(item_of, self.added)))
        request = prompt.request_messages(self._system, context, self.model)
        if preface and (last := next((m for m in reversed(request) if m["role"] == "user"), None)):
            last["content"] = f"{preface}\n{last['content']}"
        return request

    def _add(self, completion: Completion) -> None:
        now, text, self.tokens = clock.now_ms(), completion.text, completion.tokens
        usage = usage_field(self.tokens, self._rules.models.prices.get(self.model))
        message = messages.assistant(text, now, self.model, usage, completion.stop_reason)
        if completion.calls and (reasoning := completion.reasoning):
            block = {"type": "thinking", "thinking": reasoning, "thinkingSignature": REASONING}
            message["content"].insert(0, block)
        message["content"] += completion.calls
        self.added.append(message)
        self.trajectory.note("model.completed", usage=message["usage"], assistantTexts=[text])
        if completion.calls and text:
            self.run.add_text("\n\n")
        self.texts_stored = len(self.run.texts)

    async def compact_all(self) -> dict[str, Any]:
        self._load()
        return await self._compact(len(self._context.items), self._request.text)

    async def _compact(self, start: int, instructions: str = "") -> dict[str, Any]:
        context, settings = self._context, self._settings.compaction
        if not start:
            return {}
        endpoint, before = self._endpoint(settings.model), context.tokens(self._system)
        older = ModelContext(context.summary, context.items[:start])
        window = self._rules.models.window(endpoint.model)
        async with asyncio.timeout(settings.timeout_seconds):
            summary = await summarise(
                partial(self._ask_aside, endpoint), older, window, instructions
            )
        kept = [replace(item, reported_tokens=0) for item in context.items[start:]]
        self._context = ModelContext(summary, kept)
        after, last_id = self._context.tokens(self._system), context.items[-1].id

        def store(batch: WriteBatch) -> None:
            if draft := self.own_draft(batch):
                first = kept[0].id if kept else draft.id_after(last_id)
                draft.add_event(
                    "compaction", summary=summary, firstKeptEntryId=first, tokensBefore=before
                )
                count = draft.entry.compaction_count + 1
                draft.touch(compactionCount=count, totalTokens=after, totalTokensFresh=True)

        await self.run.writer.write(store)
        return {"summary": summary, "tokensBefore": before, "tokensAfter": after}

    async def _ask_aside(self, endpoint: Endpoint, request: list[dict[str, Any]]) -> str:
        """Make a call that leaves no message. The end of the run records what it cost."""
        completion = await self._provider.complete(endpoint, request)
        if any(completion.tokens):
            usage = usage_field(completion.tokens, self._rules.models.prices.get(endpoint.model))
            provider, model = endpoint.model
            self.side_usage.append({"provider": provider, "model": model, "usage": usage})
        return completion.text

    async def _flush_memory(self) -> None:
        """Once for each compaction, the model may save notes that outlast the summary."""
        flush, cycle = self._settings.compaction.memory_flush, self._entry.compaction_count
        if self._request.is_background or self.run.writer.is_incognito:
            return
        is_done = self._entry.memory_flush_compaction_count == cycle
        if is_done or not (flush.enabled and self._request.is_private):
            return
        question = item_of({"role": "user", "content": compaction.FLUSH_REQUEST})
        context = ModelContext(self._context.summary, [*self._context.items[:-1], question])
        with suppress(ModelError, OSError):  # The workspace may be read-only, for example.
            request = prompt.request_messages(self._system, context, self.model)
            notes = await self._ask_aside(self._endpoint(flush.model), request)
            if notes := messages.to_deliver(notes):
                await asyncio.to_thread(self.workspace.add_notes, notes, self._entry.session_id)

        def mark(batch: WriteBatch) -> None:
            if draft := self.own_draft(batch):
                draft.touch(memoryFlushAt=batch.now, memoryFlushCompactionCount=cycle)

        await self.run.writer.write(mark)
