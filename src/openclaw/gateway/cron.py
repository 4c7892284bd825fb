"""Runs the cron jobs, which each agent's store keeps."""

import asyncio
import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from openclaw import clock
from openclaw.agent import conversation, heartbeat, privacy, queue
from openclaw.agent.cron_jobs import AgentTurn, Job
from openclaw.agent.draft import Draft
from openclaw.agent.tickets import Ending, Ticket
from openclaw.agent.work import Work
from openclaw.errors import InvalidInputError, NotFoundError, OpenClawError
from openclaw.sessions.entry import Route
from openclaw.sessions.keys import stored_key
from openclaw.sessions.lifecycle import new_id

if TYPE_CHECKING:
    from openclaw.gateway.state import Gateway

_log = logging.getLogger("openclaw.gateway")
_SUMMARY_CHARS_MAX = 2000


class Cron:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self.jobs: dict[str, Job] = {}
        self.running: dict[str, asyncio.Task[None]] = {}

    def load(self) -> None:
        for desk in self._gateway.stores:
            with suppress(OpenClawError):  # that agent's own requests say what is wrong with it
                store = desk.reader()
                for body in store.timetable.jobs() if store else ():
                    job = msgspec.json.decode(body, type=Job)
                    self.jobs[job.id] = job

    def get(self, job_id: str) -> Job:
        if job_id not in self.jobs:
            raise NotFoundError(f"there is no cron job {job_id[:80]!r}: see `openclaw cron list`")
        return self.jobs[job_id]

    async def add(self, job: Job) -> None:
        await self._gateway.desk(job.agent_id or "").write(lambda work: _save(work, job))
        self.jobs[job.id] = job

    async def remove(self, job: Job) -> None:
        del self.jobs[job.id]  # at once, so that a run that ends meanwhile does not save it again
        try:
            await self._gateway.desk(job.agent_id or "").write(
                lambda work: work.store.timetable.remove(job.id)
            )
        except BaseException:
            self.jobs[job.id] = job
            raise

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
        run_id = new_id()
        if self.is_due(job):
            job.state.next_run_at_ms = job.schedule.first_after(clock.now_ms())
        self.running[job.id] = asyncio.create_task(self._run(job, run_id))
        return run_id

    async def _run(self, job: Job, run_id: str) -> None:
        began, key = clock.now_ms(), ""
        try:
            desk = self._gateway.desk(job.agent_id or "")
            try:
                key = await desk.write(lambda work: self._begin(work, job, run_id))
                run = self._gateway.runs.get(key, run_id)
                ending = await asyncio.shield(run.ended) if run else Ending(status="ok")
            except OpenClawError as error:
                ending = Ending(status="error", error=str(error))
            job.state.last_run_at_ms = began
            job.state.last_status = "ok" if ending.status == "ok" else "error"
            entry = {"runId": run_id, "sessionKey": key, "runAtMs": began}
            await desk.write(lambda work: self._finish(work, job, entry, ending))
        except (OpenClawError, OSError) as error:
            _log.error("a run of cron job %s cannot be recorded: %s", job.id, error)
        finally:
            del self.running[job.id]

    def _begin(self, work: Work, job: Job, run_id: str) -> str:
        rules, agent, payload = self._gateway.rules, job.agent_id or "", job.payload
        if job.id not in self.jobs:
            raise InvalidInputError("the job has been removed")
        _save(work, job)  # with its next time, so that a crash does not repeat this run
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

    def _finish(self, work: Work, job: Job, entry: dict[str, Any], ending: Ending) -> None:
        if job.id in self.jobs:
            about = {
                "ts": work.now,
                "jobId": job.id,
                "action": "finished",
                "status": job.state.last_status,
            }
            outcome: dict[str, Any] = {"summary": ending.text[:_SUMMARY_CHARS_MAX]}
            outcome["delivered"] = ending.is_delivered
            if ending.status != "ok":
                outcome["error"] = ending.cause
            work.store.timetable.add_run(
                job.id, entry["sessionKey"], msgspec.json.encode(about | entry | outcome)
            )
            _save(work, job)


def _save(work: Work, job: Job) -> None:
    work.store.timetable.save(job.id, msgspec.json.encode(job))


def _route(job: Job, session: Draft | None) -> Route | None:
    delivery = job.delivery
    if delivery.mode == "none":
        return None
    if delivery.to:
        return Route(delivery.channel, delivery.to, delivery.account_id)
    return conversation.last_route(session)
