"""Imports Node's cron jobs, approved senders, Telegram offsets and media, each only once."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from hashlib import blake2b

import msgspec

from _fastcore.keys import fold
from openclaw import clock, files
from openclaw.config import ids
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.engine import opening, origin, pairing
from openclaw.engine.rules import Rules
from openclaw.errors import OpenClawError
from openclaw.maintenance.importing.cron_jobs import imported_job, is_heartbeat
from openclaw.maintenance.importing.media import import_media, node_media
from openclaw.migrate.node_extras import TELEGRAM_OFFSETS, NodeExtras
from openclaw.plurals import counted
from openclaw.sessions.cron.jobs import CronJob
from openclaw.sessions.people import owner_line, recipient_id
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.opening import ensure_store, open_at


class ExtrasImport:
    """`lines` says what came in, and `problems` what could not be read. A dry run only looks."""

    def __init__(
        self, config: Config, state: str, agents: Collection[str], *, is_dry_run: bool
    ) -> None:
        self._config, self._rules, self._state = config, Rules(config), state
        self._agents, self._is_dry_run = agents, is_dry_run
        self._node, self._stack = NodeExtras(state), ExitStack()
        self._stores: dict[str, Store] = {}
        self._verb = "To import" if is_dry_run else "Imported"
        self.lines: list[str] = []
        self.problems = self._node.problems

    def run(self, with_new_sessions: Collection[Location]) -> None:
        with self._stack:
            for step in (self._cron_jobs, self._approved_senders, self._telegram_offsets):
                with self._noting_errors():
                    step()
        if paths := node_media(self._state) if with_new_sessions else {}:
            for location in with_new_sessions:
                with self._noting_errors(), open_at(location) as store:
                    added, too_large = import_media(store, paths)
                    if added:
                        what = counted(added, "attachment")
                        self.lines.append(f"Imported: {what} of agent {location.agent_id}")
                    self.lines += (
                        f"Not imported, since it is too large: {path}" for path in too_large
                    )

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except (OpenClawError, OSError) as error:
            self.problems.append(str(error))

    def _once(self, agent_id: str, name: str, write: Callable[[Store], None]) -> bool:
        """Write unless an earlier import has. So what was removed here since does not come back."""
        location = self._config.location(agent_id)
        mark = blake2b(name.encode(), digest_size=16).digest()
        if agent_id not in self._agents:
            return False
        if agent_id not in self._stores:
            if not (databases := locate(location)).exists:
                if self._is_dry_run:
                    return True
                opening.refuse_unless_imported(location, databases)
            if not self._is_dry_run:
                ensure_store(location)
            self._stores[agent_id] = self._stack.enter_context(open_at(location))
        store = self._stores[agent_id]
        if (is_new := not store.has_mark(mark)) and not self._is_dry_run:
            with store.transaction():
                write(store)
                store.add_marks([mark])
                if self._state != self._config.paths.state:
                    store.set_state(origin.NODE_STATE, os.fsencode(self._state))
                if not origin.has_place(store):
                    origin.record_place(store)
        return is_new

    def _cron_jobs(self) -> None:
        named = self._config.settings.cron.store if self._state == self._config.paths.state else ""
        path = self._config.paths.expand(named or f"{self._state}/cron/jobs.json")
        written, now = self._node.cron_jobs(path), clock.now_ms()
        checklists = self._node.checklists() if written else {}
        new = []
        for fields in written:
            job = imported_job(self._rules, fields, now)
            checklist = checklists.get(job.id, "") if is_heartbeat(fields) else ""
            if self._once(
                job.agent_id or "", f"cron job {job.id}", partial(self._save, job, checklist)
            ):
                new.append(job)
        if new:
            enabled = sum(job.enabled for job in new)
            self.lines.append(f"{self._verb}: {counted(len(new), 'cron job')}, {enabled:,} enabled")
        self.lines += (
            f"  disabled: {job.name!r}, since {job.disabled_reason}"
            for job in new
            if job.disabled_reason
        )

    def _save(self, job: CronJob, checklist: str, store: Store) -> None:
        if store.cron.job(job.id) is None:
            store.cron.save(job.id, msgspec.json.encode(job))
        path = checklist and f"{self._rules.workspace(job.agent_id or '').path}/HEARTBEAT.md"
        if path and not os.path.lexists(path) and not files.is_within(path, self._other_state):
            with files.publish(path) as file:
                file.write(checklist.encode())

    @property
    def _other_state(self) -> str:
        """The state directory that must stay untouched, or a path that nothing is within."""
        return os.devnull if self._state == self._config.paths.state else self._state

    def _approved_senders(self) -> None:
        settings, new = self._config.settings, []
        for channel, account, entry in self._node.approved_senders(settings.channels):
            who = fold(channel), ids.account_id(account), recipient_id(fold(channel), entry)
            if who[2] not in ("", "*") and self._once(
                settings.default_agent, f"sender {who}", partial(_approve, who)
            ):
                new.append(f"{who[0]}:{who[2]}")
        if new:
            self.lines.append(f"{self._verb}: {counted(len(new), 'approved sender')}")
        if new and settings.session.dm_scope is None and not self._rules.router.people.knows_owner:
            line = owner_line(new if len(new) == 1 else ["CHANNEL:ID"])
            self.lines.append(
                f"  no owner is named, so nobody's DMs reach the main session. Add: {line}"
            )

    def _telegram_offsets(self) -> None:
        if offsets := self._node.telegram_offsets():
            value = msgspec.json.encode(offsets)
            if self._once(
                self._config.settings.default_agent,
                f"offsets {value!r}",
                lambda store: store.set_state(TELEGRAM_OFFSETS, value),
            ):
                self.lines.append(f"{self._verb}: where Node has stopped reading Telegram")


def _approve(who: tuple[str, str, str], store: Store) -> None:
    pairing.set_approved(store, *who, True)
