"""A running gateway: its config, its stores and its clients."""

import asyncio
import logging
import os
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from _fastcore import flags
from _fastcore.keys import classify, normalize, split
from openclaw import clock
from openclaw.agent.cron.scheduler import CronScheduler
from openclaw.agent.run import Run
from openclaw.agent.runs import Runs
from openclaw.client.credentials import Secret
from openclaw.client.protocol import viewer_with
from openclaw.config import ids, loading
from openclaw.config.gateway import gateway_settings
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.engine import commands
from openclaw.engine.batch import WriteBatch
from openclaw.engine.incognito import IncognitoWriter
from openclaw.engine.notifications import (
    Broadcast,
    Notification,
    OutboxChanged,
    RunReady,
    SessionChanged,
)
from openclaw.engine.rules import Rules
from openclaw.engine.writer import StoreWriter
from openclaw.errors import ConfigError, InvalidInputError, OpenClawError, StoreError
from openclaw.gateway import checks
from openclaw.gateway.auth.authenticator import Authenticator
from openclaw.gateway.auth.credentials import Credentials
from openclaw.gateway.auth.lockout import Lockout
from openclaw.gateway.bridges import Bridges
from openclaw.gateway.checks import refuse_unsupported_access
from openclaw.gateway.hub import Client, Hub
from openclaw.gateway.jobs.indexer import Indexer
from openclaw.gateway.jobs.maintenance import BackgroundMaintenance
from openclaw.gateway.jobs.process import JobProcess
from openclaw.gateway.metrics import Metrics
from openclaw.gateway.outbox import OutboxSender
from openclaw.gateway.peers import CronJobChanged, PeerMessage, Peers, SessionsChanged
from openclaw.gateway.rows import Fields, RowEncoder
from openclaw.gateway.standby import Standby
from openclaw.maintenance.jobs import DeleteJob, ExportTrajectoryJob
from openclaw.sessions.keys import stored_key
from openclaw.store.locating import new_gateway_id

_log = logging.getLogger("openclaw.gateway")


class Gateway:
    def __init__(self, config: Config, cli_secret: Secret) -> None:
        self.started_at = clock.now_ms()
        self.run_secret = os.urandom(24).hex()
        self.is_draining = False
        self.standby = Standby(lambda: self.config)
        self.in_flight = 0
        self.hub, self.metrics = Hub(), Metrics()
        self._cli_secret, self._lockout = cli_secret, Lockout()
        self._writers: dict[str, StoreWriter] = {}  # By agent; several may share one.
        self._by_database: dict[str, StoreWriter] = {}
        self.stores: list[StoreWriter] = []
        self.incognito: dict[str, StoreWriter] = {}  # by agent
        self.gateway_id = new_gateway_id(config.location(config.settings.default_agent))
        self.peers = Peers()
        self.indexer = Indexer(JobProcess(lambda: self.config, self.writer_at))
        self._configure(self._rules_for(config))
        self.job_process = JobProcess(lambda: self.config, self.writer_at)
        self.runs = Runs(self, self._broadcast, self.metrics.count_turn)
        self.cron = CronScheduler(
            self, lambda writer, job: self._publish(writer, [CronJobChanged(job)])
        )
        self.bridges = Bridges(self._bridge_stores)
        self.outbox_sender = OutboxSender(self.hub, lambda: self.stores)
        self.maintenance = BackgroundMaintenance(
            lambda: self.rules.settings,
            lambda: self.configured,
            self.job_process.perform,
            lambda: self.announce_change(None, "cleanup", {}),
        )

    def _rules_for(self, config: Config) -> Rules:
        rules = Rules(config, lambda agent: self.writer(agent).reader()).checked()
        rules.awaits_router = bool(self.gateway_id)  # It has an id only on a database server.
        return rules

    def _configure(self, rules: Rules) -> None:
        """Apply the whole config, or raise and apply none of it."""
        config = rules.config
        settings = gateway_settings(config)
        refuse_unsupported_access(config, settings)
        credentials = Credentials(config, settings, self._cli_secret, self.run_secret)
        checks.refuse_shared_hooks_token(rules, credentials)
        checks.configured_bridges(config)
        authenticator = Authenticator(settings, credentials, self._lockout)
        self.config, self.credentials, self.rules = config, credentials, rules
        self.serves_completions = settings.http.endpoints.chat_completions.enabled
        self.authenticator = authenticator
        for client in list(self.hub.clients):
            if not self.authenticator.still_allows(client.secret, client.scopes):
                client.disconnect()
        self.rows = RowEncoder(config.settings, self.rules.models)
        roster = config.settings.roster
        for location in (*map(config.location, roster), *config.all_locations()):
            database = os.path.realpath(location.database)
            if database not in self._by_database:
                writer = StoreWriter(location, lambda: self.rules, self._committed, self.gateway_id)
                writer.wait_for_index = partial(self.indexer.wait_briefly, writer)
                self._by_database[database] = writer
            self._writers.setdefault(location.agent_id, self._by_database[database])
        self.stores = list(dict.fromkeys(self._writers.values()))
        self.configured = list(dict.fromkeys(self._writers[name] for name in roster))

    async def reload(self) -> bool:
        """Return False if the config is to be tried again, because the database is away."""
        if self.config.data and not os.path.exists(self.config.paths.config):
            return True  # An editor may be replacing the file, so the defaults must not apply.
        try:
            config = loading.load(self.config.paths, os.environ)
            if config.settings.session.store != self.config.settings.session.store:
                raise ConfigError("session.store takes a restart")
            has_new_variables = config.variables.differs_from(self.config.variables)
            if config.data != self.config.data or has_new_variables:
                rules = self._rules_for(config)
                await asyncio.to_thread(rules.load_router)
                self._configure(rules)
                _log.info("reloaded %s", config.paths.config)
                if advice := self.rules.owner_advice():
                    _log.warning("%s", advice)
        except StoreError:
            return False
        except (OpenClawError, OSError) as error:
            _log.error("the config stays as it was: %s", error)
        return True

    def close(self) -> None:
        for writer in (*self._by_database.values(), *self.incognito.values()):
            writer.close()

    def writer(self, agent_id: str) -> StoreWriter:
        writer = self._writers.get(agent_id) or self._writers.get(ids.agent_id(agent_id))
        if writer is None:
            raise InvalidInputError(f"there is no agent {agent_id[:80]!r}")
        return writer

    def writer_at(self, location: Location) -> StoreWriter:
        writer = self._by_database.get(os.path.realpath(location.database))
        if writer is None:
            raise InvalidInputError(f"this gateway does not serve {location.database}")
        return writer

    def is_reached_through(self, owner: str, agent_id: str) -> bool:
        """Return False if a key's `owner` is another agent, which shares this agent's store."""
        return owner == agent_id or owner == ids.agent_id(agent_id) or owner not in self._writers

    def locate(self, typed: str, agent_id: str | None) -> tuple[StoreWriter, str, str]:
        """Return the writer, the stored key and the agent for a key as a client typed it."""
        settings = self.rules.settings
        key = stored_key(settings, typed, agent_id)
        if not key:
            raise InvalidInputError("a session key cannot be blank")
        owner = split(key)[0] or split(normalize(typed))[0]
        if owner and agent_id and ids.agent_id(owner) != ids.agent_id(agent_id):
            raise InvalidInputError(f"{key} is not a key of agent {agent_id[:80]!r}")
        agent = owner or agent_id or settings.default_agent
        writer = self.writer(agent)
        agent = agent if agent in self._writers else ids.agent_id(agent)
        if "incognito-" in key and classify(key) & flags.INCOGNITO:
            if agent not in self.incognito:
                where = replace(writer.location, agent_id=agent, url="")
                self.incognito[agent] = IncognitoWriter(where, lambda: self.rules, self._committed)
            writer = self.incognito[agent]
        return writer, key, agent

    def _committed(self, writer: StoreWriter, batch: WriteBatch) -> None:
        if batch.last_written_key and not writer.is_incognito:
            self.maintenance.note_write(writer, batch.last_written_key)
            self.indexer.note([writer])
        if not writer.is_incognito:
            self.standby.record_place(writer)
        self._publish(writer, batch.notifications)
        self.handle(writer, batch.notifications)

    def _publish(self, writer: StoreWriter | None, messages: Iterable[PeerMessage]) -> None:
        if not (writer and writer.is_incognito):
            self.peers.publish(writer.agent_id if writer else "", messages)

    def handle(self, writer: StoreWriter, notifications: Iterable[Notification]) -> None:
        """Act on the notifications of a commit, made by this gateway or by another."""
        has_outbound = False
        for item in notifications:
            if isinstance(item, SessionChanged):
                if self.hub.subscribers:
                    fields = self.rows.fields(item.row, writer.agent_id)
                    if item.run_id:
                        fields |= {"phase": item.reason, "runId": item.run_id}
                    self.notify_subscribers(item.row.key, item.reason, fields, writer)
            elif isinstance(item, Broadcast):
                self._notify_readers(writer, item)
            elif isinstance(item, OutboxChanged):
                has_outbound = True
            else:
                self.runs.handle(writer, item)
                if isinstance(item, RunReady) and item.request.is_adopted:
                    self.cron.adopt(item.key, item.request)
        if has_outbound:
            self.outbox_sender.deliver()

    def announce_change(
        self, key: str | None, reason: str, fields: Fields, writer: StoreWriter | None = None
    ) -> None:
        """Notify subscribers on all gateways. With no key, many sessions may have changed."""
        if reason == "delete" or key is None:
            self.indexer.note(self.stores)
        self._publish(writer, [SessionsChanged(key, reason, fields)])
        self.notify_subscribers(key, reason, fields, writer)

    def notify_subscribers(
        self, key: str | None, reason: str, fields: Fields, writer: StoreWriter | None = None
    ) -> None:
        change = {"ts": clock.now_ms(), "reason": reason} | ({"sessionKey": key} if key else {})
        audience = _audience(self.hub.subscribers, writer)
        self.hub.broadcast(audience, "sessions.changed", fields | change)

    def _broadcast(self, writer: StoreWriter, broadcast: Broadcast) -> None:
        self._publish(writer, [broadcast])
        self._notify_readers(writer, broadcast)

    def _notify_readers(self, writer: StoreWriter, broadcast: Broadcast) -> None:
        self.hub.broadcast(_audience(self.hub.readers, writer), broadcast.name, broadcast.payload)

    def _bridge_stores(self) -> list[StoreWriter]:
        """From now on, the default agent's store shows whether this directory is a copy."""
        writer = self.writer(self.config.settings.default_agent)
        self.standby.record_place(writer)
        return list(dict.fromkeys([writer, *self.configured]))

    def run_of(self, key: str, run_id: str) -> Run | None:
        return self.runs.get(key, run_id)

    async def discard(self, writer: StoreWriter, key: str) -> None:
        if writer.is_incognito:
            await writer.write(lambda batch: commands.end_incognito(batch, key))
        else:
            await self.delete(DeleteJob(writer.location, key))

    async def delete(self, job: DeleteJob) -> list[str]:
        packs: list[str] = await self.job_process.perform(job)
        if packs:
            agent = split(job.key)[0] or job.location.agent_id
            self.announce_change(job.key, "delete", {"key": job.key, "agentId": agent})
        return packs

    async def export(self, run: Run, workspace: str) -> str:
        name, paths = run.request.text or None, self.config.paths
        job = ExportTrajectoryJob(run.writer.location, run.key, workspace, name, paths)
        return str((await self.job_process.perform(job))["displayPath"])


def _audience(clients: set[Client], writer: StoreWriter | None) -> set[Client]:
    if writer is None or writer.is_visible_to(viewer_with(frozenset())):
        return clients
    return {each for each in clients if writer.is_visible_to(viewer_with(each.scopes))}
