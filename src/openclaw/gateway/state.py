"""A running gateway: its config, its stores and its clients."""

import logging
import os
import secrets
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from _fastcore import flags
from _fastcore.keys import classify, normalize, split
from openclaw import clock
from openclaw.agent.run import Run
from openclaw.agent.runs import Runs
from openclaw.client.credentials import Secret
from openclaw.client.protocol import viewer_with
from openclaw.config import ids, loading
from openclaw.config.gateway import gateway_settings, refuse_what_cannot_be_honoured
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.engine import conversation
from openclaw.engine.batch import Work
from openclaw.engine.incognito import MemoryDesk
from openclaw.engine.notifications import Changed, News, Posted, Told
from openclaw.engine.rules import Rules
from openclaw.engine.writer import Desk
from openclaw.errors import ConfigError, InvalidInputError, OpenClawError
from openclaw.gateway.auth.authenticator import Door
from openclaw.gateway.auth.credentials import Credentials
from openclaw.gateway.auth.lockout import Lockout
from openclaw.gateway.cron import Cron
from openclaw.gateway.hub import Client, Hub
from openclaw.gateway.jobs.indexer import Indexer
from openclaw.gateway.jobs.maintenance import Upkeeper
from openclaw.gateway.jobs.process import Helper
from openclaw.gateway.metrics import Metrics
from openclaw.gateway.outbox import Courier
from openclaw.gateway.rows import Rows
from openclaw.maintenance.jobs import Delete, ExportTrajectory
from openclaw.sessions.keys import stored_key

if TYPE_CHECKING:
    from openclaw.gateway.cluster.membership import Cluster

_log = logging.getLogger("openclaw.gateway")


class Gateway:
    def __init__(self, config: Config, given: Secret) -> None:
        self.started_at = clock.now_ms()
        self.run_secret = os.urandom(24).hex()
        self.is_draining = False
        self.in_flight = 0
        self.hub, self.metrics = Hub(), Metrics()
        self._given, self._lockout = given, Lockout()
        self._desks: dict[str, Desk] = {}  # by agent; those that share a store share a desk
        self._by_database: dict[str, Desk] = {}
        self.stores: list[Desk] = []
        self.incognito: dict[str, Desk] = {}  # by agent
        self.url = config.store_url
        self.home = secrets.randbelow(2**31 - 1) + 1 if self.url else 0
        self.cluster: Cluster | None = None
        self.configure(config)
        self.helper = Helper(lambda: self.config, self.desk_at)
        self.indexer = Indexer(Helper(lambda: self.config, self.desk_at))
        self.runs = Runs(self, self._tell)
        self.cron = Cron(self)
        self.courier = Courier(self.hub, lambda: self.stores)
        self.upkeeper = Upkeeper(
            lambda: self.rules.settings.session.maintenance.retention,
            self.helper.perform,
            lambda: self.announce_change(None, "cleanup", {}),
        )

    def configure(self, config: Config) -> None:
        """All of a config applies, or none of it."""
        settings = gateway_settings(config)
        refuse_what_cannot_be_honoured(config, settings)
        credentials = Credentials(config, settings, self._given, self.run_secret)
        rules = Rules(config)
        if rules.turns.hooks.enabled and credentials.scopes_of(
            Secret(*[rules.turns.hooks.token.strip()] * 2)
        ):
            raise ConfigError("hooks.token must differ from the gateway's own credentials")
        self.config, self.credentials, self.rules = config, credentials, rules
        self.serves_completions = settings.http.endpoints.chat_completions.enabled
        self.door = Door(settings, credentials, self._lockout)
        for client in list(self.hub.clients):
            if not self.door.still_allows(client.proof, client.scopes):
                client.turn_out()
        self.rows = Rows(config.settings, self.rules.models)
        for location in (*map(config.location, config.settings.roster), *config.all_locations()):
            database = os.path.realpath(location.database)
            if database not in self._by_database:
                self._by_database[database] = Desk(location, self._committed, self.home)
            self._desks.setdefault(location.agent_id, self._by_database[database])
        self.stores = list(dict.fromkeys(self._desks.values()))
        self.configured = list(dict.fromkeys(self._desks[name] for name in config.settings.roster))

    def reload(self) -> None:
        if not os.path.exists(self.config.paths.config):
            return  # an editor at work, and no wish for the defaults
        try:
            config = loading.load(self.config.paths, os.environ)
            if config.settings.session.store != self.config.settings.session.store:
                raise ConfigError("session.store takes a restart")
            if config.data != self.config.data:
                self.configure(config)
                _log.info("reloaded %s", config.paths.config)
        except (OpenClawError, OSError) as error:
            _log.error("the config stays as it was: %s", error)

    def close(self) -> None:
        for desk in (*self._by_database.values(), *self.incognito.values()):
            desk.close()

    def desk(self, agent_id: str) -> Desk:
        desk = self._desks.get(agent_id) or self._desks.get(ids.agent_id(agent_id))
        if desk is None:
            raise InvalidInputError(f"there is no agent {agent_id[:80]!r}")
        return desk

    def desk_at(self, location: Location) -> Desk:
        desk = self._by_database.get(os.path.realpath(location.database))
        if desk is None:
            raise InvalidInputError(f"this gateway does not serve {location.database}")
        return desk

    def is_reached_through(self, owner: str, agent_id: str) -> bool:
        """False for the key of another agent that shares a store with this one."""
        return owner == agent_id or owner == ids.agent_id(agent_id) or owner not in self._desks

    def locate(self, typed: str, agent_id: str | None) -> tuple[Desk, str, str]:
        """The desk, the stored key and the agent for a client's key."""
        settings = self.rules.settings
        key = stored_key(settings, typed, agent_id)
        if not key:
            raise InvalidInputError("a session key cannot be blank")
        owner = split(key)[0] or split(normalize(typed))[0]
        if owner and agent_id and ids.agent_id(owner) != ids.agent_id(agent_id):
            raise InvalidInputError(f"{key} is not a key of agent {agent_id[:80]!r}")
        agent = owner or agent_id or settings.default_agent
        desk = self.desk(agent)
        agent = agent if agent in self._desks else ids.agent_id(agent)
        if "incognito-" in key and classify(key) & flags.INCOGNITO:
            if agent not in self.incognito:
                self.incognito[agent] = MemoryDesk(
                    replace(desk.location, agent_id=agent, url=""), self._committed
                )
            desk = self.incognito[agent]
        return desk, key, agent

    def _committed(self, desk: Desk, work: Work) -> None:
        if work.drafts and not desk.is_incognito:
            self.upkeeper.note_write(desk, next(reversed(work.drafts)))
            self.indexer.note([desk])
        if self.cluster and not desk.is_incognito:
            for item in work.news:
                self.cluster.pass_on(desk, item)
        self.act_on(desk, work.news)

    @property
    def leads(self) -> bool:
        """Whether cron jobs and heartbeats are this gateway's to start."""
        return self.cluster is None or self.cluster.is_leader

    def act_on(self, desk: Desk, news: Iterable[News]) -> None:
        """Of a commit here, or in another gateway."""
        has_mail = False
        for item in news:
            if isinstance(item, Changed):
                if self.hub.subscribers:
                    fields = self.rows.fields(item.row, desk.agent_id)
                    if item.run_id:
                        fields |= {"phase": item.reason, "runId": item.run_id}
                    self.tell_subscribers(item.row.key, item.reason, fields, desk)
            elif isinstance(item, Told):
                self._tell_readers(desk, item)
            elif isinstance(item, Posted):
                has_mail = True
            else:
                self.runs.hear(desk, item)
        if has_mail:
            self.courier.deliver()

    def announce_change(
        self, key: str | None, reason: str, fields: dict[str, Any], desk: Desk | None = None
    ) -> None:
        """With no key, many sessions may have changed."""
        if reason == "delete" or key is None:
            self.indexer.note(self.stores)
        if self.cluster and not (desk and desk.is_incognito):
            self.cluster.announce(key, reason, fields)
        self.tell_subscribers(key, reason, fields, desk)

    def tell_subscribers(
        self, key: str | None, reason: str, fields: dict[str, Any], desk: Desk | None = None
    ) -> None:
        about = {"ts": clock.now_ms(), "reason": reason} | ({"sessionKey": key} if key else {})
        self.hub.broadcast(
            _audience(self.hub.subscribers, desk), "sessions.changed", fields | about
        )

    def _tell(self, desk: Desk, told: Told) -> None:
        if self.cluster and not desk.is_incognito:
            self.cluster.pass_on(desk, told)
        self._tell_readers(desk, told)

    def _tell_readers(self, desk: Desk, told: Told) -> None:
        self.hub.broadcast(_audience(self.hub.readers, desk), told.name, told.payload)

    def run_of(self, key: str, run_id: str) -> Run | None:
        return self.runs.get(key, run_id)

    async def discard(self, desk: Desk, key: str) -> None:
        if desk.is_incognito:
            await desk.write(lambda work: conversation.end_incognito(work, key))
        elif (await self.helper.perform(Delete(desk.location, key, None, False)))["ok"]:
            self.announce_change(key, "delete", {"key": key, "agentId": split(key)[0]})

    async def export(self, run: Run, workspace: str) -> str:
        name, paths = run.ticket.text or None, self.config.paths
        done = await self.helper.perform(
            ExportTrajectory(run.desk.location, run.key, workspace, name, paths)
        )
        return str(done["displayPath"])


def _audience(clients: set[Client], desk: Desk | None) -> set[Client]:
    if desk is None or desk.is_open_to(viewer_with(frozenset())):
        return clients
    return {each for each in clients if desk.is_open_to(viewer_with(each.scopes))}
