"""A running gateway: its config, its stores and its clients."""

import logging
import os
from collections.abc import Iterable
from typing import Any

from _fastcore.keys import normalize, split
from openclaw import clock
from openclaw.agent.desk import Desk
from openclaw.agent.news import Changed, News, Said
from openclaw.agent.rules import Rules
from openclaw.agent.work import Work
from openclaw.config import ids, loading
from openclaw.config.gateway import gateway_settings, refuse_what_cannot_be_honoured
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.errors import ConfigError, InvalidInputError, OpenClawError
from openclaw.gateway.auth import Door
from openclaw.gateway.credentials import Credentials, Secret
from openclaw.gateway.helper import Helper
from openclaw.gateway.hub import Hub
from openclaw.gateway.lockout import Lockout
from openclaw.gateway.metrics import Metrics
from openclaw.gateway.outbox import Courier
from openclaw.gateway.rows import Rows
from openclaw.gateway.upkeep import Upkeeper
from openclaw.sessions.keys import stored_key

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
        self.configure(config)
        self.helper = Helper(config.paths, self.desk_at)
        self.courier = Courier(self.hub, lambda: self.stores)
        self.upkeeper = Upkeeper(
            lambda: self.rules.settings.session.maintenance.retention, self.helper.perform
        )

    def configure(self, config: Config) -> None:
        """All of a config applies, or none of it."""
        settings = gateway_settings(config)
        refuse_what_cannot_be_honoured(config, settings)
        credentials = Credentials(config, settings, self._given, self.run_secret)
        self.config, self.credentials = config, credentials
        self.door = Door(settings, credentials, self._lockout)
        self.rules = Rules(config.settings)
        self.rows = Rows(config.settings, self.rules.models)
        for location in (*map(config.location, config.settings.roster), *config.all_locations()):
            database = os.path.realpath(location.database)
            if database not in self._by_database:
                self._by_database[database] = Desk(location, self._committed)
            self._desks.setdefault(location.agent_id, self._by_database[database])
        self.stores = list(dict.fromkeys(self._desks.values()))
        self.configured = list(dict.fromkeys(self._desks[name] for name in config.settings.roster))

    def reload(self) -> None:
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
        for desk in self._by_database.values():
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
        return desk, key, agent if agent in self._desks else ids.agent_id(agent)

    def _committed(self, desk: Desk, work: Work) -> None:
        if work.drafts:
            self.upkeeper.note_write(desk, next(reversed(work.drafts)))
        self.announce(desk, work.news)

    def announce(self, desk: Desk, news: Iterable[News]) -> None:
        hub, has_mail = self.hub, False
        for item in news:
            if isinstance(item, Changed):
                if hub.subscribers:
                    fields = self.rows.fields(item.row, desk.agent_id)
                    self.announce_change(item.row.key, item.reason, fields)
            elif isinstance(item, Said):
                ending = {"state": "final", "message": item.message}
                if item.error:
                    ending = {"state": "error", "errorMessage": item.error}
                about = {"runId": item.run_id, "sessionKey": item.key, "seq": 0}
                hub.broadcast(hub.readers, "chat", about | ending)
            else:
                has_mail = True
        if has_mail:
            self.courier.deliver()

    def announce_change(self, key: str | None, reason: str, fields: dict[str, Any]) -> None:
        """With no key, many sessions may have changed."""
        about = {"ts": clock.now_ms(), "reason": reason} | ({"sessionKey": key} if key else {})
        self.hub.broadcast(self.hub.subscribers, "sessions.changed", fields | about)
