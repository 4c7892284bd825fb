"""One turn: compact if need be, ask the model, and run the tools that it calls."""

from datetime import datetime
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

from openclaw import clock, limits
from openclaw.agent.compactor import Compactor
from openclaw.agent.context.compaction import summary_section
from openclaw.agent.context.images import load_images
from openclaw.agent.context.pruning import pruned
from openclaw.agent.context.reading import ModelContext, item_of, read_context
from openclaw.agent.context.recall import recalled
from openclaw.agent.context.repair import repaired
from openclaw.agent.host import Host
from openclaw.agent.model.completion import Completion
from openclaw.agent.model.endpoint import Endpoint
from openclaw.agent.model.errors import ContextOverflowError, ModelError, UnfinishedReplyError
from openclaw.agent.model.failover import Failover
from openclaw.agent.model.prompt import Block, Prompt, UserMessage
from openclaw.agent.model.provider import Provider
from openclaw.agent.record import TurnRecord
from openclaw.agent.tools import calling
from openclaw.agent.tools.context import ToolContext
from openclaw.engine.run_requests import ModelOptions, RunResult, ToolSchema
from openclaw.errors import NotFoundError
from openclaw.sessions.entry import parse_entry
from openclaw.sessions.models import estimate_tokens
from openclaw.sessions.permissions import permitted_by
from openclaw.sessions.thinking import thinking_level

_OVERFLOW_COMPACTIONS_MAX = 3
# A turn reads and summarises at most this many context windows of an uncompacted transcript.
_WINDOWS_READ_MAX = 8
_NO_OPTIONS = ModelOptions()
_CUT_OFF = "The answer was cut off at the model's length limit."
_USED_UP = "The model reached its length limit before it had written an answer."
_FILTERED = "The provider's content filter stopped the answer."
_EMPTY = "The model gave an empty answer. Try again."


class Turn:
    """The constructor reads the session."""

    def __init__(self, record: TurnRecord, host: Host, provider: Provider) -> None:
        run, rules = record.run, host.rules
        self._record, self._run, self._request = record, run, run.request
        self._host, self._rules, self._provider = host, rules, provider
        self._options = run.request.options or _NO_OPTIONS
        self._load()
        row, agent = self._row, run.request.agent_id
        offered = rules.permissions.offered(agent, row.key, row.flags, self._entry, record.model)
        if run.request.tools is not None:
            offered = permitted_by(run.request.tools, offered)
        self._client_tools = {tool.name for tool in self._options.tools}
        is_forced = self._options.tool_choice == "required"
        self._names = tuple(n for n in offered if not (is_forced or n in self._client_tools))
        system = rules.workspace(agent).system_prompt(is_private=run.request.is_private)
        self._system = f"{system}\n\n{run.request.instructions}".strip()
        fixed = estimate_tokens(self._system) + calling.schema_tokens(self._names)
        self._compactor = Compactor(record, rules, self._context, fixed, self._models_for)

    def _load(self) -> None:
        record, request, store = self._record, self._request, self._run.writer.reader()
        assert store
        with store.snapshot():
            head = store.head(self._run.key)
            if head is None or (entry := parse_entry(head.entry)).session_id != record.session_id:
                raise NotFoundError("the session has ended")
            self._row, self._entry = head, entry
            self._models = Failover.for_turn(self._provider, self._rules, request, entry)
            endpoint = self._models.endpoint
            record.model, record.window = endpoint.model, self._rules.models.window(endpoint.model)
            if request.is_isolated and not request.is_continuation:
                message = {"role": "user", "content": request.text} | request.fields
                self._context = ModelContext("", [item_of(message)])
            else:
                self._context = read_context(head.events, _WINDOWS_READ_MAX * record.window)
        self._calls_before: list[Block] = []  # An earlier attempt at this turn made these.
        if request.is_continuation and request.options is None:
            begun = self._context.items[self._context.turn_start() :]
            self._calls_before = [call for item in begun for call in item.calls]
            self._request = replace(request, text=begun[0].text if begun else "")
            if request.is_isolated:
                self._context = ModelContext("", begun)
        provider, model = endpoint.model
        record.trajectory.about.update(provider=provider, modelId=model, modelApi=endpoint.api)

    def _models_for(self, name: str) -> Failover:
        if not name:
            return self._models
        model = self._rules.models.named(name)
        return Failover(self._provider, self._rules, self._request.agent_id, [model])

    async def compact_all(self) -> dict[str, Any]:
        return await self._compactor.compact(len(self._context.items), self._request.text)

    async def answer(self, notices: tuple[str, ...]) -> RunResult:
        request, record, trajectory = self._request, self._record, self._record.trajectory
        trajectory.note(
            "session.started", trigger="background" if request.is_background else "user"
        )
        trajectory.note("trace.metadata", model="/".join(record.model), contextWindow=record.window)
        await self._compactor.ahead_of_limit(self._entry, self._system)
        trajectory.note("context.compiled", systemPrompt=self._system, tools=self._names)
        trajectory.note("prompt.submitted", prompt=request.text)
        lines = (f"System: {line}\n" for notice in notices for line in notice.splitlines())
        self._preface = await recalled(
            self._rules, self._run.writer, self._row, request, record.window
        )
        self._preface += "".join(lines)
        self._images = await load_images(self._context.items, self._run.writer, self._run.key)
        self._date = self._date_section()
        return await self._converse()

    def _date_section(self) -> str:
        """A conversation gets no time of day, since each change spoils the provider's cache."""
        zone, now = self._rules.zone, clock.now_ms()
        today = f"{datetime.fromtimestamp(now // 1000, zone):%A, %Y-%m-%d}"
        if self._request.is_background and len(self._context.items) == 1:
            today = self._rules.local_time(now)
        return f"## Date\n\nIt is {today}, in the time zone {zone}."

    async def _converse(self) -> RunResult:
        tools = (*calling.schemas(self._names), *self._options.tools)
        for rounds_left in reversed(range(limits.TOOL_ROUNDS_MAX)):
            choice = self._options.tool_choice if rounds_left else "none"
            completion = await self._ask(tools, choice)
            if completion.calls and choice == "none":  # Some servers ignore tool_choice.
                self._run.retract_text()
                completion = await self._ask((), choice)
            calls, message = completion.calls, self._keep(completion)
            own = [call for call in calls if call["name"] not in self._client_tools]
            if own and rounds_left:
                await self._run_tools(own)
            if len(own) < len(calls) or not calls:
                return RunResult(status="ok", text=completion.text, message=message)
        raise ModelError("the model kept calling tools")

    def _keep(self, completion: Completion) -> dict[str, Any]:
        """Record an answer, and raise if it is no success."""
        has_own_call = any(call["name"] not in self._client_tools for call in completion.calls)
        reason, problem = "toolUse" if completion.calls else "stop", ""
        if completion.finish == "filter":
            reason, problem = "content_filter", _FILTERED
        elif completion.finish == "length" and not has_own_call:
            reason, problem = "length", _CUT_OFF if completion.text else _USED_UP
        elif not (completion.text or completion.calls or self._options.stop):
            reason, problem = "error", _EMPTY
        message = self._record.add_answer(self._models.endpoint, completion, reason)
        if completion.calls and completion.text and has_own_call:
            self._run.add_text("\n\n")
        self._run.keep_text()
        if problem:
            message["errorMessage"] = problem
            raise UnfinishedReplyError(problem)
        return message

    async def _ask(self, tools: tuple[ToolSchema, ...], choice: str) -> Completion:
        for attempt in count(1):
            try:
                return await self._models.complete(
                    lambda e: self._prompt(e, tools, choice), self._run
                )
            except ContextOverflowError:
                is_worth_trying = attempt <= _OVERFLOW_COMPACTIONS_MAX and self._run.retract_text()
                if not (is_worth_trying and await self._compactor.after_overflow(attempt)):
                    break
        raise ContextOverflowError(
            "the conversation does not fit the model's context: shorten the message, or send /new"
        )

    def _prompt(self, endpoint: Endpoint, tools: tuple[ToolSchema, ...], choice: str) -> Prompt:
        request, record, rules = self._request, self._record, self._rules
        pruning = rules.turns.agents.defaults.context_pruning
        context = pruned(self._context, pruning, record.window, clock.now_ms())
        items = context.items + list(map(item_of, record.messages))
        prompt = Prompt(
            system=self._system,
            system_tail=f"{summary_section(context.summary)}\n\n{self._date}".lstrip(),
            messages=repaired(items, (*endpoint.model, endpoint.api), self._images),
            tools=tools,
            tool_choice=choice,
            thinking=thinking_level(request.thinking)
            or rules.thinking(request.agent_id, self._entry, endpoint.model),
            options=self._options,
            cache_key=record.session_id[:64],
        )
        if self._preface and isinstance(last := prompt.messages[prompt.turn_start()], UserMessage):
            last.text = f"{self._preface}\n{last.text}"
        return prompt

    async def _run_tools(self, calls: list[Block]) -> None:
        """A call is on disk before it is made, so that a resumed turn does not make it again."""
        await self._record.save()
        viewer = self._rules.permissions.viewer(self._request.agent_id, self._run.key)
        # One byte for each token of the window lets a result fill about a quarter of the window.
        room = max(self._record.window, 4 * limits.KIB)
        context = ToolContext(self._host, self._rules, self._run, self._entry, viewer, room)
        for number, call in enumerate(calls):
            name, trajectory = call["name"], self._record.trajectory
            trajectory.note("tool.call", name=name)
            result = self._refusal(call, number) or await calling.call(
                context, name, call["arguments"]
            )
            content = [{"type": "text", "text": msgspec.json.encode(result).decode()}]
            about = {"role": "toolResult", "toolCallId": call["id"], "toolName": name}
            outcome = {
                "content": content,
                "isError": "error" in result,
                "timestamp": clock.now_ms(),
            }
            self._record.messages.append(about | outcome)
            trajectory.note("tool.result", name=name, success="error" not in result)
        await self._record.save()

    def _refusal(self, call: Block, number: int) -> dict[str, str] | None:
        if "partialArgs" in call:
            return {"status": "error", "error": "the arguments are not a whole JSON object"}
        if call["name"] not in self._names or number >= limits.TOOL_CALLS_MAX:
            return {"status": "forbidden", "error": "this tool is not on offer now"}
        for made in self._calls_before:
            if (made.get("name"), made.get("arguments")) == (call["name"], call["arguments"]):
                error = "this call was made before the turn was interrupted, and is not repeated"
                return {"status": "error", "error": error}
        return None
