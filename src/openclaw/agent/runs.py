"""Carries out the runs that commits make due, and remembers them for a while."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from openclaw import clock, limits
from openclaw.agent.audit import Audit
from openclaw.agent.conclusion import finish_run
from openclaw.agent.host import Host
from openclaw.agent.model.errors import ContextOverflowError
from openclaw.agent.model.provider import Provider
from openclaw.agent.run import Run
from openclaw.agent.tools.sending import report_back
from openclaw.agent.turn import Turn
from openclaw.engine import messages
from openclaw.engine.batch import WriteBatch
from openclaw.engine.notifications import (
    Broadcast,
    RunEnded,
    RunNotification,
    RunReady,
    StopChildren,
    StopRun,
)
from openclaw.engine.run_requests import CUT_SHORT, RunResult
from openclaw.engine.writer import StoreWriter
from openclaw.errors import ConfigError, OpenClawError, log_unexpected

_log = logging.getLogger("openclaw.agent")
_REMEMBERED_MS = 5 * clock.MINUTE_MS
_CLOSE_SECONDS = 3
# A turn that is over sooner stores its whole trajectory in the commit that ends it.
_TRACE_AFTER_SECONDS = 0.5


class Runs:
    def __init__(self, host: Host, tell: Callable[[StoreWriter, Broadcast], None]) -> None:
        self._host, self._tell = host, tell
        self._provider = Provider()
        self._audit = Audit(host.rules.config.paths.state)
        self._places = asyncio.Semaphore(host.rules.turns.agents.defaults.max_concurrent)
        self._known: dict[tuple[str, str], Run] = {}
        self._latest: dict[str, Run] = {}  # by id alone, which two sessions may both use
        self._finished: deque[tuple[int, Run]] = deque()
        self._waiting: set[Run] = set()
        self.active: dict[tuple[StoreWriter, str], Run] = {}
        self.tasks: set[asyncio.Task[None]] = set()
        self.is_closing = False

    def get(self, key: str, run_id: str) -> Run | None:
        return self._known.get((key, run_id))

    def by_id(self, run_id: str) -> Run | None:
        return self._latest.get(run_id)

    def is_waiting(self, key: str, run_id: str) -> bool:
        return self.get(key, run_id) in self._waiting

    def waiting(self, writer: StoreWriter) -> list[Run]:
        """Those whose turn has not come."""
        return [run for run in self._waiting if run.writer is writer]

    def handle(self, writer: StoreWriter, notifications: RunNotification) -> None:
        if isinstance(notifications, StopRun):
            run = self.active.get((writer, notifications.key))
            if run and notifications.run_id in (None, run.id):
                run.abort()
        elif isinstance(notifications, StopChildren):
            self._stop_children(notifications.key)
        elif isinstance(notifications, RunEnded):
            if run := self.get(notifications.key, notifications.run_id):
                self._end(run, notifications.result)
        elif notifications.request.gateway_id == writer.gateway_id:
            run = self.get(notifications.key, notifications.request.run_id)
            if run is None or run.ended.done():
                run = Run(writer, notifications.key, notifications.request, self._tell)
                self._known[notifications.key, run.id] = self._latest[run.id] = run
                self._waiting.add(run)
            if isinstance(notifications, RunReady):
                self._waiting.discard(run)
                self.active[writer, notifications.key] = run
                task = asyncio.create_task(self._execute(run, notifications))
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
        finished = self._finished
        while (
            finished[0][0] < result.ended_at - _REMEMBERED_MS
            or len(finished) > limits.FINISHED_RUNS_MAX
        ):
            old = finished.popleft()[1]
            if self._known.get((old.key, old.id)) is old:
                del self._known[old.key, old.id]
            if self._latest.get(old.id) is old:
                del self._latest[old.id]

    def end_those_of_no_session(self) -> None:
        """After a purge, which takes a session's inbox with it."""
        for run in [*self._waiting, *self.active.values()]:
            store = run.writer.reader()
            if store and store.get(run.key):
                continue
            if self.active.get((run.writer, run.key)) is run:
                run.abort()
            else:
                self._end(run, RunResult(status="aborted", ended_at=clock.now_ms()))

    async def close(self) -> None:
        """Stop every run. What each has so far is stored, and so are the messages that wait."""
        self.is_closing = True
        for run in list(self.active.values()):
            run.abort()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                while self.tasks:  # the end of one makes the next due
                    await asyncio.wait(self.tasks)
        await self._provider.close()

    async def _execute(self, run: Run, due: RunReady) -> None:
        began, turn = clock.now_ms(), Turn(run, self._host, self._provider, due.session_id)
        run.tell_phase("start")
        tracing = asyncio.get_running_loop().call_later(
            _TRACE_AFTER_SECONDS, _store_trajectory, turn
        )
        result = await self._attempt(run, turn, due)
        tracing.cancel()
        if result.status == "aborted" and self.is_closing:
            result.error, result.is_for_anyone = CUT_SHORT, True
        result.session_id, result.duration_ms = due.session_id, clock.now_ms() - began
        if result.status != "ok" and (partial_text := "".join(run.texts[turn.texts_stored :])):
            turn.added.append(
                messages.assistant(
                    partial_text, clock.now_ms(), turn.model, stop_reason=result.status
                )
            )
            result.text, result.message = partial_text, turn.added[-1]
        if run.request.kind == "turn":
            if result.status != "ok":
                turn.trajectory.note(
                    "model.completed", aborted=result.status == "aborted", promptError=result.error
                )
            status = {"ok": "success"}.get(result.status, result.status)
            turn.trajectory.note(
                "trace.artifacts", finalStatus=status, assistantTexts=[result.text]
            )
            turn.trajectory.note("session.ended", status=status)
        job = partial(finish_run, turn, due, result, turn.trajectory.take())
        while True:
            try:
                await run.writer.write(job, run.key)
                break
            except (OpenClawError, OSError) as error:
                # The session stays busy until this is stored: a full disk, most likely.
                _log.error("a turn's end cannot be stored yet: %s", error)
                await asyncio.sleep(1)
        if run.request.origin:
            try:
                await report_back(self._host, run, run.ended.result())
            except (OpenClawError, OSError) as error:
                _log.error("an answer stays in the session that gave it: %s", error)
        if run.writer.is_incognito:
            await self._audit.record("incognito.turn", run.key, result.status)

    async def _attempt(self, run: Run, turn: Turn, due: RunReady) -> RunResult:
        request = run.request
        timeout_ms = request.timeout_ms
        if timeout_ms is None:
            timeout_ms = 1000 * self._host.rules.turns.agents.defaults.timeout_seconds
        if run.is_aborted or self.is_closing:
            return RunResult(status="aborted")
        run.task = asyncio.current_task()
        try:
            async with asyncio.timeout(timeout_ms / 1000 or None), self._places:
                return await self._perform(run, turn, due)
        except asyncio.CancelledError:
            if not run.is_aborted:
                raise
            return RunResult(status="aborted")
        except TimeoutError:
            return RunResult(status="error", error="the run took longer than its timeout")
        except (OpenClawError, OSError) as error:
            _log.warning("a run of agent %s failed (%s)", request.agent_id, type(error).__name__)
            return RunResult(
                status="error",
                error=str(error),
                is_for_anyone=isinstance(error, ConfigError | ContextOverflowError),
            )
        except Exception as error:
            log_unexpected(error)
            return RunResult(status="error", error="the gateway failed on this run: see its log")
        finally:
            run.task = None

    async def _perform(self, run: Run, turn: Turn, due: RunReady) -> RunResult:
        if run.request.kind == "turn":
            await turn.answer(due.notices)
            text = "\n".join(block["text"] for block in turn.added[-1]["content"])
            return RunResult(status="ok", text=text, message=turn.added[-1])
        result = None
        if run.request.kind == "compact":
            result = await turn.compact_all()
            text = "There is nothing to compact."
            if result:
                text = f"Compacted: {result['tokensBefore']:,} -> {result['tokensAfter']:,} tokens."
        else:
            text = f"Exported to {await self._host.export(run, turn.workspace.path)}"
        return RunResult(
            status="ok", text=text, result=result, message=messages.assistant(text, clock.now_ms())
        )


def _store_trajectory(turn: Turn) -> None:
    chunks = turn.trajectory.take()

    def job(batch: WriteBatch) -> None:
        if draft := turn.own_draft(batch):
            draft.trajectories += chunks

    if chunks:
        # A diagnostic that cannot be stored is no reason to fail the turn.
        turn.run.writer.write(job).add_done_callback(lambda done: done.exception())
