"""Runs the cron jobs, which each agent's store keeps."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from openclaw import clock
from openclaw.agent import heartbeat
from openclaw.agent.cron.jobs import AgentTurn, Job
from openclaw.engine import conversation, privacy, queue
from openclaw.engine.batch import Work
from openclaw.engine.draft import Draft
from openclaw.engine.run_requests import Ending, Ticket
from openclaw.engine.writer import Desk
from openclaw.errors import (
    ContendedError,
    InvalidInputError,
    NotFoundError,
    OpenClawError,
    StoreError,
)
from openclaw.sessions.entry import Route
from openclaw.sessions.keys import stored_key
from openclaw.sessions.lifecycle import new_id

if TYPE_CHECKING:
    from openclaw.gateway.state import Gateway

_log = logging.getLogger("openclaw.gateway")
_SUMMARY_CHARS_MAX = 2000
_PAUSE_AFTER_FAILURE_SECONDS = 3
_JOB = msgspec.json.Decoder(Job)
T = TypeVar("T")


class Cron:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self.jobs: dict[str, Job] = {}
        self.running: dict[str, asyncio.Task[None]] = {}

    def load(self) -> None:
        for desk in self._gateway.stores:
            with suppress(OpenClawError):  # that agent's own requests say what is wrong with it
                store = desk.reader()
                stored = list(map(_JOB.decode, store.timetable.jobs() if store else ()))
                others = (job for job in self.jobs.values() if self._desk(job) is not desk)
                self.jobs = {job.id: job for job in (*others, *stored)}

    def reload(self, desk: Desk, job_id: str) -> None:
        store = desk.reader()
        if body := store and store.timetable.job(job_id):
            self.jobs[job_id] = _JOB.decode(body)
        else:
            self.jobs.pop(job_id, None)

    def _desk(self, job: Job) -> Desk | None:
        with suppress(InvalidInputError):  # its agent may be gone from the config
            return self._gateway.desk(job.agent_id or "")
        return None

    async def _change(self, job: Job, change: Callable[[Work], T]) -> T:
        """The store has the truth about a job, since other gateways may change it too."""
        desk = self._gateway.desk(job.agent_id or "")
        result = await desk.write(change)
        if self._gateway.cluster:
            self._gateway.cluster.reschedule(desk, job.id)
        self.reload(desk, job.id)
        return result

    def get(self, job_id: str) -> Job:
        if job_id not in self.jobs:
            raise NotFoundError(f"there is no cron job {job_id[:80]!r}: see `openclaw cron list`")
        return self.jobs[job_id]

    async def add(self, job: Job) -> None:
        await self._change(job, lambda work: _save(work, job))

    async def remove(self, job: Job) -> None:
        def remove(work: Work) -> None:
            work.claim(f"cron {job.id}")
            work.store.timetable.remove(job.id)

        await self._change(job, remove)

    def is_due(self, job: Job) -> bool:
        due_at = job.state.next_run_at_ms
        return job.enabled and due_at is not None and due_at <= clock.now_ms()

    def start_what_is_due(self) -> None:
        """Times that were missed make one run, and a job never runs beside itself."""
        rules = self._gateway.rules
        if rules.turns.cron.enabled and rules.config.variables.get("OPENCLAW_SKIP_CRON") != "1":
            for job in filter(self.is_due, self.jobs.values()):
                if job.id not in self.running:
                    self.start(job)

    def start(self, job: Job) -> str:
        run_id, due_at = new_id(), job.state.next_run_at_ms if self.is_due(job) else None
        self.running[job.id] = asyncio.create_task(self._run(job, run_id, due_at))
        return run_id

    async def _run(self, job: Job, run_id: str, due_at: int | None) -> None:
        began = clock.now_ms()
        try:
            begun = await self._change(job, partial(self._begin, job, run_id, due_at))
            if begun is None:
                return
            key, ending = begun
            if run := self._gateway.runs.get(key, run_id):
                ending = await asyncio.shield(run.ended)
            entry = {"runId": run_id, "sessionKey": key, "runAtMs": began}
            await self._change(job, lambda work: _finish(work, job, entry, ending))
        except (OpenClawError, OSError) as error:
            _log.error("a run of cron job %s cannot be recorded: %s", job.id, error)
            await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
        finally:
            del self.running[job.id]

    def _begin(
        self, job: Job, run_id: str, due_at: int | None, work: Work
    ) -> tuple[str, Ending] | None:
        """None if the job is gone, or another gateway has made this run."""
        stored = _stored(work, job)
        if stored is None or due_at not in (None, stored.state.next_run_at_ms):
            return None
        try:
            begun = work.run(lambda _: self._submit(work, job, run_id)), Ending(status="ok")
        except (ContendedError, StoreError):
            raise
        except OpenClawError as error:
            begun = "", Ending(status="error", error=str(error))
        if due_at is not None:  # in the same commit, so that a crash does not repeat this run
            stored.state.next_run_at_ms = job.schedule.first_after(work.now)
            _save(work, stored)
        return begun

    def _submit(self, work: Work, job: Job, run_id: str) -> str:
        rules, agent, payload = self._gateway.rules, job.agent_id or "", job.payload
        main = stored_key(rules.settings, "main", agent)
        if not isinstance(payload, AgentTurn):
            conversation.queue_notice(conversation.open_as_is(work, main)[0], payload.text)
            if job.wake_mode == "now":
                heartbeat.beat(work, rules, main, agent)
            return main
        draft = self._session(work, job)
        route = _route(job, draft if job.session_target != "isolated" else work.find(main))
        ticket = Ticket(
            run_id=run_id,
            agent_id=agent,
            text=payload.message,
            is_private=privacy.is_private(rules, draft, route),
            is_background=True,
            model=payload.model,
            thinking=payload.thinking,
            timeout_ms=payload.timeout_seconds and payload.timeout_seconds * 1000,
            route=route,
        )
        queue.submit(work, draft, ticket, rules.turns.messages.queue)
        return draft.key

    def _session(self, work: Work, job: Job) -> Draft:
        if job.session_target != "isolated":
            return conversation.open_as_is(work, job.session_target.removeprefix("session:"))[0]
        listed = conversation.open_as_is(work, f"agent:{job.agent_id}:cron:{job.id}")[0]
        listed.touch(displayName=f"Cron: {job.name}")
        session_id = new_id()
        draft = work.create(f"{listed.key}:run:{session_id}")
        draft.change(sessionId=session_id)
        return draft


def _stored(work: Work, job: Job) -> Job | None:
    work.claim(f"cron {job.id}")
    body = work.store.timetable.job(job.id)
    return _JOB.decode(body) if body else None


def _finish(work: Work, job: Job, entry: dict[str, Any], ending: Ending) -> None:
    if (stored := _stored(work, job)) is None:
        return
    stored.state.last_run_at_ms = entry["runAtMs"]
    status = stored.state.last_status = "ok" if ending.status == "ok" else "error"
    about = {"ts": work.now, "jobId": job.id, "action": "finished", "status": status}
    outcome = {"summary": ending.text[:_SUMMARY_CHARS_MAX], "delivered": ending.is_delivered}
    if ending.status != "ok":
        outcome["error"] = ending.cause
    body = msgspec.json.encode(about | entry | outcome)
    work.store.timetable.add_run(job.id, entry["sessionKey"], body)
    _save(work, stored)


def _save(work: Work, job: Job) -> None:
    work.store.timetable.save(job.id, msgspec.json.encode(job))


def _route(job: Job, session: Draft | None) -> Route | None:
    delivery = job.delivery
    if delivery.mode == "none":
        return None
    if delivery.to:
        return Route(delivery.channel, delivery.to, delivery.account_id)
    return conversation.last_route(session)
