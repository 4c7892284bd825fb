"""Runs the cron jobs, which each agent's store keeps."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

from _fastcore.ids import new_id
from openclaw.agent import heartbeat
from openclaw.agent.cron.steady_clock import SteadyClock
from openclaw.agent.host import Host
from openclaw.engine import commands, delivery, queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.draft import SessionDraft
from openclaw.engine.run_requests import RunRequest, RunResult
from openclaw.engine.writer import StoreWriter
from openclaw.errors import (
    InvalidInputError,
    NotFoundError,
    OpenClawError,
    StoreError,
)
from openclaw.sessions.cron.jobs import AgentTurn, At, CronJob, SystemEvent
from openclaw.sessions.keys import stored_key

_log = logging.getLogger("openclaw.gateway")
_SUMMARY_CHARS_MAX = 2000
_PAUSE_AFTER_FAILURE_SECONDS = 3
_NO_CHAT = "no chat fits the job's delivery: give it a channel and a recipient"
_JOB = msgspec.json.Decoder(CronJob)
T = TypeVar("T")


class CronScheduler:
    def __init__(self, host: Host, on_change: Callable[[StoreWriter, str], None]) -> None:
        self._host, self._on_change = host, on_change
        self.jobs: dict[str, CronJob] = {}
        self.running: dict[str, asyncio.Task[None]] = {}
        self.outcomes = Counter(ok=0, error=0)
        self._clock, self._jumps = SteadyClock(), 0
        self._stored_due: dict[str, int | None] = {}
        self._one_read_at_a_time = asyncio.Lock()  # Or an older read could replace a newer one.
        self._loading: asyncio.Task[None] | None = None
        self._is_stale = False

    async def load(self) -> None:
        for writer in self._host.stores:
            with suppress(OpenClawError):  # Requests to that agent report the problem.
                await self._load_from(writer)

    def load_soon(self) -> None:
        self._is_stale = True
        if self._loading is None or self._loading.done():
            self._loading = asyncio.create_task(self._load_while_stale())

    async def _load_while_stale(self) -> None:
        while self._is_stale:
            self._is_stale = False
            await self.load()

    async def _load_from(self, writer: StoreWriter) -> None:
        async with self._one_read_at_a_time:
            bodies = await writer.look_up(lambda store: list(store.cron.jobs()))
            others = (job for job in self.jobs.values() if self._writer(job) is not writer)
            self.jobs = {job.id: job for job in (*others, *map(self._decode, bodies or ()))}

    async def _reload(self, writer: StoreWriter, job_id: str) -> None:
        async with self._one_read_at_a_time:
            if body := await writer.look_up(lambda store: store.cron.job(job_id)):
                self.jobs[job_id] = self._decode(body)
            else:
                self.jobs.pop(job_id, None)
                self._stored_due.pop(job_id, None)

    def _decode(self, body: bytes) -> CronJob:
        """A time is corrected only in memory, since it may be the clock that is wrong now."""
        job = _JOB.decode(body)
        self._stored_due[job.id] = job.state.next_run_at_ms
        with suppress(InvalidInputError):  # The job's runs report a zone that is gone.
            job.state.next_run_at_ms = job.due_at(self._clock.now_ms())
        return job

    def _writer(self, job: CronJob) -> StoreWriter | None:
        with suppress(InvalidInputError):  # The job's agent may be gone from the config.
            return self._host.writer(job.agent_id or "")
        return None

    async def _change(self, job: CronJob, change: Callable[[WriteBatch], T]) -> T:
        """Commit a change and reload the job, since other gateways may also have changed it."""
        writer = self._host.writer(job.agent_id or "")
        result = await writer.write(change)
        self._on_change(writer, job.id)
        await self._reload(writer, job.id)
        return result

    def get(self, job_id: str) -> CronJob:
        if job_id not in self.jobs:
            raise NotFoundError(f"there is no cron job {job_id[:80]!r}: see `openclaw cron list`")
        return self.jobs[job_id]

    async def add(self, job: CronJob) -> None:
        await self._change(job, lambda batch: _save(batch, job))

    async def update(self, job: CronJob, change: Callable[[CronJob], CronJob]) -> CronJob:
        def update(batch: WriteBatch) -> CronJob:
            if (stored := _stored(batch, job)) is None:
                raise NotFoundError("the job has just been removed")
            changed = change(stored)
            _save(batch, changed)
            return changed

        return await self._change(job, update)

    async def remove(self, job: CronJob) -> None:
        def remove(batch: WriteBatch) -> None:
            batch.claim(f"cron {job.id}")
            batch.store.cron.remove(job.id)

        await self._change(job, remove)

    @property
    def is_enabled(self) -> bool:
        rules = self._host.rules
        return rules.turns.cron.enabled and rules.config.variables.get("OPENCLAW_SKIP_CRON") != "1"

    def is_due(self, job: CronJob) -> bool:
        due_at = job.state.next_run_at_ms
        return job.enabled and due_at is not None and due_at <= self._clock.now_ms()

    def start_due_jobs(self) -> None:
        """Several missed times cause one run, and two runs of a job never overlap."""
        self._clock.now_ms()
        if self._jumps != self._clock.jumps:
            self._jumps = self._clock.jumps
            self.load_soon()
        if self.is_enabled and (self._loading is None or self._loading.done()):
            for job in filter(self.is_due, self.jobs.values()):
                if job.id not in self.running:
                    self.start(job)

    def start(self, job: CronJob) -> "asyncio.Future[str | None]":
        """The future gets the run's id once it has begun, or None if the job runs elsewhere."""
        due_at = (self._stored_due[job.id] or 0) if self.is_due(job) else None
        begun: asyncio.Future[str | None] = asyncio.Future()
        self._track(job, self._run(job, due_at, begun))
        return begun

    def adopt(self, key: str, request: RunRequest) -> None:
        """Record the end of a run that an earlier gateway process began."""
        job = self.jobs.get(request.cron_job)
        if job and job.id not in self.running and self._host.run_of(key, request.run_id):
            self._track(job, self._record(job, key, request.run_id, RunResult(status="ok")))

    def _track(self, job: CronJob, work: Awaitable[None]) -> None:
        async def run() -> None:
            try:
                await work
            except (OpenClawError, OSError) as error:
                _log.error("a run of cron job %s cannot be recorded: %s", job.id, error)
                await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
            finally:
                del self.running[job.id]

        self.running[job.id] = asyncio.create_task(run())

    async def _run(
        self, job: CronJob, due_at: int | None, begun: "asyncio.Future[str | None]"
    ) -> None:
        run_id = new_id()
        try:
            started = await self._begin(job, run_id, due_at)
        except (OpenClawError, OSError) as error:
            begun.set_exception(error)
            begun.exception()  # Nobody waits for a scheduled run, and `_track` logs the error.
            raise
        begun.set_result(started and run_id)
        if started:
            await self._record(job, started[0], run_id, started[1])

    async def _record(self, job: CronJob, key: str, run_id: str, result: RunResult) -> None:
        """Wait for the run's turn, if it has one, and log how it went."""
        entry = {"runId": run_id, "sessionKey": key, "runAtMs": self._clock.now_ms()}
        if run := self._host.run_of(key, run_id):
            result = await asyncio.shield(run.ended)
            if job.delivery.mode != "none" and run.request.route is None:
                entry["deliveryError"] = _NO_CHAT
        if not result.is_suspended:
            self.outcomes["ok" if result.status == "ok" else "error"] += 1
            await self._change(job, lambda batch: _finish(batch, job, entry, result))

    async def _begin(
        self, job: CronJob, run_id: str, due_at: int | None
    ) -> tuple[str, RunResult] | None:
        """Return None if the job was removed, or another gateway runs it."""

        def begin(batch: WriteBatch, *, submits: bool) -> str | None:
            stored = _stored(batch, job)
            if stored is None or due_at not in (None, stored.state.next_run_at_ms or 0):
                return None
            if _is_running(batch, stored):
                return None
            key = self._submit(batch, job, run_id) if submits else ""
            stored.state.running = key, run_id
            if due_at is not None:  # Saving this in the same commit means no crash repeats the run.
                stored.state.next_run_at_ms = job.first_after(self._clock.now_ms())
            _save(batch, stored)
            return key

        try:
            key = await self._change(job, partial(begin, submits=True))
            result = RunResult(status="ok")
        except StoreError:
            raise
        except OpenClawError as error:  # A refused run is recorded, and the schedule moves on.
            key = await self._change(job, partial(begin, submits=False))
            result = RunResult(status="error", error=str(error))
        return None if key is None else (key, result)

    def _submit(self, batch: WriteBatch, job: CronJob, run_id: str) -> str:
        rules, agent, payload = batch.rules, job.agent_id or "", job.payload
        main = stored_key(rules.settings, "main", agent)
        job.refuse_unless_runnable(rules.models)
        if isinstance(payload, SystemEvent):
            commands.queue_notice(batch, main, payload.text)
            if job.wake_mode == "now":
                heartbeat.submit_heartbeat(batch, main, agent)
            return main
        assert isinstance(payload, AgentTurn)
        draft = self._session(batch, job)
        session = draft if job.session_target != "isolated" else batch.peek(main)
        is_sent = job.delivery.mode != "none"
        route = delivery.completed(rules, job.delivery.route, session) if is_sent else None
        request = RunRequest(
            run_id=run_id,
            agent_id=agent,
            text=payload.message,
            is_private=delivery.is_private(rules, draft, route),
            is_background=True,
            model=payload.model,
            thinking=payload.thinking,
            timeout_ms=payload.timeout_seconds and payload.timeout_seconds * 1000,
            route=route,
            cron_job=job.id,
            tools=payload.tools_allow,
        )
        queue.submit(batch, draft, request)
        return draft.key

    def _session(self, batch: WriteBatch, job: CronJob) -> SessionDraft:
        if job.session_target != "isolated":
            return commands.open_session(batch, job.session_target.removeprefix("session:"))[0]
        listed = commands.open_session(batch, f"agent:{job.agent_id}:cron:{job.id}")[0]
        listed.touch(displayName=f"Cron: {job.name}")
        session_id = new_id()
        draft = commands.new_session(batch, f"{listed.key}:run:{session_id}")
        draft.change(sessionId=session_id, displayName=listed.entry.display_name)
        return draft


def _stored(batch: WriteBatch, job: CronJob) -> CronJob | None:
    batch.claim(f"cron {job.id}")
    body = batch.store.cron.job(job.id)
    return _JOB.decode(body) if body else None


def _is_running(batch: WriteBatch, job: CronJob) -> bool:
    """Whether the job's latest run is still going or waiting, on any gateway."""
    key, run_id = job.state.running or ("", "")
    draft = batch.peek(key) if key else None
    if not (draft and draft.is_running):
        return False
    active = draft.entry.active_run
    return run_id in (active and active.id, *(each.run_id for each in batch.waiting(draft)))


def _finish(batch: WriteBatch, job: CronJob, entry: dict[str, Any], result: RunResult) -> None:
    if (stored := _stored(batch, job)) is None:
        return
    stored.state.last_run_at_ms = entry["runAtMs"]
    if stored.state.running and stored.state.running[1] == entry["runId"]:
        stored.state.running = None
    status = stored.state.last_status = "ok" if result.status == "ok" else "error"
    about = {"ts": batch.now, "jobId": job.id, "action": "finished", "status": status}
    outcome = {"summary": result.text[:_SUMMARY_CHARS_MAX], "delivered": result.is_delivered}
    if result.status != "ok":
        outcome["error"] = result.cause
    stored.state.last_error = result.cause if result.status != "ok" else entry.get("deliveryError")
    body = msgspec.json.encode(about | entry | outcome)
    batch.store.cron.add_run(job.id, entry["sessionKey"], body)
    _save(batch, stored)
    if (
        stored.delete_after_run is True
        and isinstance(stored.schedule, At)
        and not stored.state.last_error
    ):
        batch.store.cron.remove(job.id)


def _save(batch: WriteBatch, job: CronJob) -> None:
    batch.store.cron.save(job.id, msgspec.json.encode(job))
