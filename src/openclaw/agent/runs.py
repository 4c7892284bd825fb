"""Executes the runs that commits have started, and remembers finished runs for a while."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import methodcaller

from openclaw import clock, limits
from openclaw.agent.audit import Audit
from openclaw.agent.conclusion import finish_run
from openclaw.agent.host import Host
from openclaw.agent.model.endpoint import Endpoint
from openclaw.agent.model.errors import ContextOverflowError, ModelError, UnfinishedReplyError
from openclaw.agent.model.failover import Failover
from openclaw.agent.model.provider import Provider
from openclaw.agent.recipient import tell_recipient
from openclaw.agent.record import TurnRecord
from openclaw.agent.run import Publish, Run
from openclaw.agent.tools.sending import report_back
from openclaw.agent.turn import Turn
from openclaw.engine import messages, notifications
from openclaw.engine.batch import WriteBatch
from openclaw.engine.notifications import RunEnded, RunReady, StopChildren, StopRun
from openclaw.engine.run_requests import CUT_SHORT, INTERRUPTED, RunRequest, RunResult
from openclaw.engine.writer import StoreWriter, reading_from, result_of
from openclaw.errors import ConfigError, OpenClawError, log_unexpected
from openclaw.sessions.entry import Entry
from openclaw.sessions.events import LOCAL_SENDER

_log = logging.getLogger("openclaw.agent")
_REMEMBERED_MS = 5 * clock.MINUTE_MS
_CLOSE_SECONDS = 3
# A turn that is over sooner stores its whole trajectory in the commit that ends it.
_TRACE_AFTER_SECONDS = 0.5


class Runs:
    def __init__(
        self, host: Host, publish: Publish, count_turn: Callable[[str, RunResult], None]
    ) -> None:
        self._host, self._publish, self._count_turn = host, publish, count_turn
        self.provider = Provider()
        self._audit = Audit(host.rules.config.paths.state)
        self._slots = asyncio.Semaphore(host.rules.turns.agents.defaults.max_concurrent)
        self._known: dict[tuple[str, str], Run] = {}
        self._latest: dict[str, Run] = {}  # The latest run with an id. Two sessions may share ids.
        self._finished: deque[tuple[int, Run]] = deque()
        self._waiting: set[Run] = set()
        self.active: dict[tuple[StoreWriter, str], Run] = {}
        self.tasks: set[asyncio.Task[None]] = set()
        self.is_closing = False
        self.running = 0  # The active runs that have a slot.

    @property
    def queued(self) -> int:
        return len(self._waiting) + len(self.active) - self.running

    def get(self, key: str, run_id: str) -> Run | None:
        return self._known.get((key, run_id))

    def by_id(self, run_id: str) -> Run | None:
        return self._latest.get(run_id)

    def first_endpoint(self, request: RunRequest, entry: Entry) -> Endpoint:
        """Where a turn for this request would be asked first."""
        return Failover.for_turn(self.provider, self._host.rules, request, entry).endpoint

    def is_waiting(self, key: str, run_id: str) -> bool:
        return self.get(key, run_id) in self._waiting

    def waiting(self, writer: StoreWriter) -> list[Run]:
        """The runs of a store that are queued and have not started."""
        return [run for run in self._waiting if run.writer is writer]

    def handle(self, writer: StoreWriter, event: notifications.RunNotification) -> None:
        if isinstance(event, StopRun):
            run = self.active.get((writer, event.key))
            if run and event.run_id in (None, run.id):
                run.abort()
        elif isinstance(event, StopChildren):
            self._stop_children(event.key)
        elif isinstance(event, RunEnded):
            if run := self.get(event.key, event.run_id):
                self._end(run, event.result)
        elif event.request.gateway_id == writer.gateway_id:
            run = self.get(event.key, event.request.run_id)
            if run is None or run.ended.done():
                run = Run(writer, event.key, event.request, self._publish)
                self._known[event.key, run.id] = self._latest[run.id] = run
                self._waiting.add(run)
            if isinstance(event, RunReady):
                self._waiting.discard(run)
                self.active[writer, event.key] = run
                task = asyncio.create_task(self._execute(run, event))
                self.tasks.add(task)
                task.add_done_callback(self.tasks.discard)

    def _stop_children(self, key: str) -> None:
        for run in self.active.values():
            if (origin := run.request.origin) and origin.is_parent and origin.key == key:
                run.is_stopped_by_parent = True
                run.abort()
                self._stop_children(run.key)

    def _end(self, run: Run, result: RunResult) -> None:
        if run.ended.done():
            return
        self._waiting.discard(run)
        if self.active.get((run.writer, run.key)) is run:
            del self.active[run.writer, run.key]
        run.end(result)
        self._finished.append((result.ended_at, run))
        cutoff = result.ended_at - _REMEMBERED_MS
        while self._finished[0][0] < cutoff or len(self._finished) > limits.FINISHED_RUNS_MAX:
            old = self._finished.popleft()[1]
            if self._known.get((old.key, old.id)) is old:
                del self._known[old.key, old.id]
            if self._latest.get(old.id) is old:
                del self._latest[old.id]

    async def end_orphaned(self) -> None:
        """End the runs of purged sessions, since a purge also removes a session's inbox."""
        for run in [*self._waiting, *self.active.values()]:
            if await run.writer.look_up(methodcaller("get", run.key)):
                continue
            if self.active.get((run.writer, run.key)) is run:
                run.abort()
            else:
                self._end(run, RunResult(status="aborted", ended_at=clock.now_ms()))

    async def close(self) -> None:
        """Stop every run. Partial answers and waiting messages are stored."""
        self.is_closing = True
        for run in list(self.active.values()):
            run.abort()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                while self.tasks:  # The end of a run may start the session's next run.
                    await asyncio.wait(self.tasks)
        await self.provider.close()

    async def _execute(self, run: Run, ready: RunReady) -> None:
        began, record = clock.now_ms(), TurnRecord(run, self._host.rules, ready.session_id)
        run.publish_phase("start")
        loop = asyncio.get_running_loop()
        tracing = loop.call_later(_TRACE_AFTER_SECONDS, _store_trajectory, record)
        result = await self._attempt(run, record, ready)
        tracing.cancel()
        if result.status == "aborted" and self.is_closing:
            result.error, result.is_for_anyone = CUT_SHORT, True
        result.session_id, result.duration_ms = ready.session_id, clock.now_ms() - began
        if result.status != "ok":
            _keep_partial_answer(record, result)
        if run.request.kind == "turn":
            record.trajectory.note_end(result)
            self._count_turn(run.request.agent_id, result)
        job = partial(finish_run, record, ready, result, record.trajectory.take())
        while True:
            try:
                await run.writer.write(job, run.key)
                break
            except (OpenClawError, OSError) as error:
                # The session stays busy until the end is stored. The likely cause is a full disk.
                _log.error("a turn's end cannot be stored yet: %s", error)
                await asyncio.sleep(1)
        try:
            await self._pass_on(run, run.ended.result())
        except (OpenClawError, OSError) as error:
            _log.error("an answer stays in the session that gave it: %s", error)
        if run.writer.is_incognito:
            await self._audit.record("incognito.turn", run.key, result.status)

    async def _pass_on(self, run: Run, result: RunResult) -> None:
        if run.request.origin and not result.is_suspended:
            await report_back(self._host, run, result)
        if result.is_delivered and run.request.sender == LOCAL_SENDER:
            await tell_recipient(self._host, run, result)

    async def _attempt(self, run: Run, record: TurnRecord, ready: RunReady) -> RunResult:
        request = run.request
        timeout_ms = request.timeout_ms
        if timeout_ms is None:
            timeout_ms = 1000 * self._host.rules.turns.agents.defaults.timeout_seconds
        if run.is_aborted or self.is_closing:
            return RunResult(status="aborted")
        run.task = asyncio.current_task()
        try:
            async with asyncio.timeout(timeout_ms / 1000 or None), self._slots:
                self.running += 1
                try:
                    return await self._perform(run, record, ready)
                finally:
                    self.running -= 1
        except asyncio.CancelledError:
            if not run.is_aborted:
                raise
            return RunResult(status="aborted")
        except TimeoutError:
            return RunResult(status="error", error="the run took longer than its timeout")
        except (OpenClawError, OSError) as error:
            _log.warning("a run of agent %s failed (%s)", request.agent_id, _cause_for_log(error))
            is_for_anyone = isinstance(
                error, ConfigError | ContextOverflowError | UnfinishedReplyError
            )
            return RunResult(status="error", error=str(error), is_for_anyone=is_for_anyone)
        except Exception as error:
            log_unexpected(error)
            return RunResult(status="error", error="the gateway failed on this run: see its log")
        finally:
            run.task = None

    async def _perform(self, run: Run, record: TurnRecord, ready: RunReady) -> RunResult:
        load = partial(reading_from, [run.writer], partial(Turn, record, self._host, self.provider))
        if run.request.kind == "turn":
            return await (await result_of(load())).answer(ready.notices)
        result = None
        if run.request.kind == "compact":
            result = await (await result_of(load())).compact_all()
            text = "There is nothing to compact."
            if result:
                text = f"Compacted: {result['tokensBefore']:,} -> {result['tokensAfter']:,} tokens."
        else:
            workspace = self._host.rules.workspace(run.request.agent_id)
            text = f"Exported to {await self._host.export(run, workspace.path)}"
        message = messages.assistant(text, clock.now_ms())
        return RunResult(status="ok", text=text, result=result, message=message)


def _keep_partial_answer(record: TurnRecord, result: RunResult) -> None:
    """What the model has written so far is stored, with the reason why there is no more."""
    if text := record.run.unfinished_text():
        message = messages.assistant(text, clock.now_ms(), record.model, stop_reason=result.status)
        reason = INTERRUPTED if result.error == CUT_SHORT else result.error
        record.messages.append(message | ({"errorMessage": reason} if reason else {}))
    last = record.messages[-1] if record.messages else {}
    if text or "errorMessage" in last:
        result.message = last
        result.text = "".join(block.get("text", "") for block in last["content"])


def _store_trajectory(record: TurnRecord) -> None:
    chunks = record.trajectory.take()

    def job(batch: WriteBatch) -> None:
        if draft := record.own_draft(batch):
            draft.trajectories += chunks

    if chunks:
        # A diagnostic that cannot be stored is no reason to fail the turn.
        record.run.writer.write(job).add_done_callback(lambda done: done.exception())


def _cause_for_log(error: Exception) -> str:
    """A provider's own words may quote a message, so only its status is logged."""
    if not isinstance(error, ModelError):
        return type(error).__name__
    outcome = f"answers {error.status}" if error.status else "gave no usable answer"
    return f"{error.model} {outcome}"
