"""Carries out the runs that commits make due, and remembers them for a while."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from openclaw import clock, limits
from openclaw.agent.audit import Audit
from openclaw.agent.conclusion import CUT_SHORT, conclude
from openclaw.agent.model.errors import OverflowModelError
from openclaw.agent.model.provider import Provider
from openclaw.agent.run import Run
from openclaw.agent.tools.context import Host
from openclaw.agent.tools.sending import report_back
from openclaw.agent.turn import Turn
from openclaw.engine import messages
from openclaw.engine.batch import Work
from openclaw.engine.notifications import Disowned, Due, Ended, Halted, RunNews, Told
from openclaw.engine.run_requests import Ending
from openclaw.engine.writer import Desk
from openclaw.errors import ConfigError, OpenClawError
from openclaw.faults import log_unexpected

_log = logging.getLogger("openclaw.agent")
_REMEMBERED_MS = 5 * clock.MINUTE_MS
_CLOSE_SECONDS = 3
# A turn that is over sooner stores its whole trajectory in the commit that ends it.
_TRACE_AFTER_SECONDS = 0.5


class Runs:
    def __init__(self, host: Host, tell: Callable[[Desk, Told], None]) -> None:
        self._host, self._tell = host, tell
        self._provider = Provider()
        self._audit = Audit(host.rules.config.paths.state)
        self._places = asyncio.Semaphore(host.rules.turns.agents.defaults.max_concurrent)
        self._known: dict[tuple[str, str], Run] = {}
        self._latest: dict[str, Run] = {}  # by id alone, which two sessions may both use
        self._finished: deque[tuple[int, Run]] = deque()
        self._waiting: set[Run] = set()
        self.active: dict[tuple[Desk, str], Run] = {}
        self.tasks: set[asyncio.Task[None]] = set()
        self.is_closing = False

    def get(self, key: str, run_id: str) -> Run | None:
        return self._known.get((key, run_id))

    def by_id(self, run_id: str) -> Run | None:
        return self._latest.get(run_id)

    def is_waiting(self, key: str, run_id: str) -> bool:
        return self.get(key, run_id) in self._waiting

    def waiting(self, desk: Desk) -> list[Run]:
        """Those whose turn has not come."""
        return [run for run in self._waiting if run.desk is desk]

    def hear(self, desk: Desk, news: RunNews) -> None:
        if isinstance(news, Halted):
            run = self.active.get((desk, news.key))
            if run and news.run_id in (None, run.id):
                run.abort()
        elif isinstance(news, Disowned):
            self._stop_children(news.key)
        elif isinstance(news, Ended):
            if run := self.get(news.key, news.run_id):
                self._end(run, news.ending)
        elif news.ticket.home == desk.home:
            run = self.get(news.key, news.ticket.run_id)
            if run is None or run.ended.done():
                run = Run(desk, news.key, news.ticket, self._tell)
                self._known[news.key, run.id] = self._latest[run.id] = run
                self._waiting.add(run)
            if isinstance(news, Due):
                self._waiting.discard(run)
                self.active[desk, news.key] = run
                task = asyncio.create_task(self._carry_out(run, news))
                self.tasks.add(task)
                task.add_done_callback(self.tasks.discard)

    def _stop_children(self, key: str) -> None:
        for run in self.active.values():
            if (origin := run.ticket.origin) and origin.is_parent and origin.key == key:
                run.is_disowned = True
                run.abort()
                self._stop_children(run.key)

    def _end(self, run: Run, ending: Ending) -> None:
        if run.ended.done():
            return
        self._waiting.discard(run)
        if self.active.get((run.desk, run.key)) is run:
            del self.active[run.desk, run.key]
        run.end(ending)
        self._finished.append((ending.ended_at, run))
        finished = self._finished
        while (
            finished[0][0] < ending.ended_at - _REMEMBERED_MS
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
            store = run.desk.reader()
            if store and store.get(run.key):
                continue
            if self.active.get((run.desk, run.key)) is run:
                run.abort()
            else:
                self._end(run, Ending(status="aborted", ended_at=clock.now_ms()))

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

    async def _carry_out(self, run: Run, due: Due) -> None:
        began, turn = clock.now_ms(), Turn(run, self._host, self._provider, due.session_id)
        run.tell_phase("start")
        tracing = asyncio.get_running_loop().call_later(_TRACE_AFTER_SECONDS, _store_trace, turn)
        ending = await self._attempt(run, turn, due)
        tracing.cancel()
        if ending.status == "aborted" and self.is_closing:
            ending.error, ending.is_for_anyone = CUT_SHORT, True
        ending.session_id, ending.duration_ms = due.session_id, clock.now_ms() - began
        if ending.status != "ok" and (partial_text := "".join(run.texts[turn.texts_stored :])):
            turn.added.append(
                messages.assistant(
                    partial_text, clock.now_ms(), turn.model, stop_reason=ending.status
                )
            )
            ending.text, ending.message = partial_text, turn.added[-1]
        if run.ticket.kind == "turn":
            if ending.status != "ok":
                turn.trace.note(
                    "model.completed", aborted=ending.status == "aborted", promptError=ending.error
                )
            status = {"ok": "success"}.get(ending.status, ending.status)
            turn.trace.note("trace.artifacts", finalStatus=status, assistantTexts=[ending.text])
            turn.trace.note("session.ended", status=status)
        job = partial(conclude, self._host.rules, turn, due, ending, turn.trace.take())
        while True:
            try:
                await run.desk.write(job, run.key)
                break
            except (OpenClawError, OSError) as error:
                # The session stays busy until this is stored: a full disk, most likely.
                _log.error("a turn's end cannot be stored yet: %s", error)
                await asyncio.sleep(1)
        if run.ticket.origin:
            try:
                await report_back(self._host, run, run.ended.result())
            except (OpenClawError, OSError) as error:
                _log.error("an answer stays in the session that gave it: %s", error)
        if run.desk.is_incognito:
            await self._audit.record("incognito.turn", run.key, ending.status)

    async def _attempt(self, run: Run, turn: Turn, due: Due) -> Ending:
        ticket = run.ticket
        timeout_ms = ticket.timeout_ms
        if timeout_ms is None:
            timeout_ms = 1000 * self._host.rules.turns.agents.defaults.timeout_seconds
        if run.is_aborted or self.is_closing:
            return Ending(status="aborted")
        run.task = asyncio.current_task()
        try:
            async with asyncio.timeout(timeout_ms / 1000 or None), self._places:
                return await self._perform(run, turn, due)
        except asyncio.CancelledError:
            if not run.is_aborted:
                raise
            return Ending(status="aborted")
        except TimeoutError:
            return Ending(status="error", error="the run took longer than its timeout")
        except (OpenClawError, OSError) as error:
            _log.warning("a run of agent %s failed (%s)", ticket.agent_id, type(error).__name__)
            return Ending(
                status="error",
                error=str(error),
                is_for_anyone=isinstance(error, ConfigError | OverflowModelError),
            )
        except Exception as error:
            log_unexpected(_log, error)
            return Ending(status="error", error="the gateway failed on this run: see its log")
        finally:
            run.task = None

    async def _perform(self, run: Run, turn: Turn, due: Due) -> Ending:
        if run.ticket.kind == "turn":
            await turn.answer(due.notices)
            text = "\n".join(block["text"] for block in turn.added[-1]["content"])
            return Ending(status="ok", text=text, message=turn.added[-1])
        result = None
        if run.ticket.kind == "compact":
            result = await turn.compact_all()
            text = "There is nothing to compact."
            if result:
                text = f"Compacted: {result['tokensBefore']:,} -> {result['tokensAfter']:,} tokens."
        else:
            text = f"Exported to {await self._host.export(run, turn.workspace.path)}"
        return Ending(
            status="ok", text=text, result=result, message=messages.assistant(text, clock.now_ms())
        )


def _store_trace(turn: Turn) -> None:
    traces = turn.trace.take()

    def job(work: Work) -> None:
        if draft := turn.own_draft(work):
            draft.traces += traces

    if traces:
        # A diagnostic that cannot be stored is no reason to fail the turn.
        turn.run.desk.write(job).add_done_callback(lambda done: done.exception())
