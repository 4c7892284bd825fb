"""Loads the config and finds the stores that it names."""

import os
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from openclaw import files
from openclaw.config import ids
from openclaw.config.checking import S, check, read_section
from openclaw.config.document import Document
from openclaw.config.paths import INDEX_NAME, Location, Paths, without_secrets
from openclaw.config.settings import Settings
from openclaw.config.variables import Variables
from openclaw.errors import ConfigError, InvalidInputError


class Config(Struct, frozen=True):
    paths: Paths
    settings: Settings
    ignored: list[str]  # keys of the file that `Settings` does not read
    data: dict[str, Any]
    variables: Variables
    sources: list[str] = []  # the files that it was read from

    def read(self, section: type[S]) -> tuple[S, list[str]]:
        """Read settings that only some commands need. Also give the keys that they ignore."""
        try:
            return read_section(self.data, section, self.variables)
        except ConfigError as error:
            raise ConfigError(f"{self.paths.config}: {error}") from None

    def location(self, agent_id: str) -> Location:
        template = self.settings.session.store.strip()
        if not template:
            return standard_location(self.paths.state, agent_id)
        return self.location_at(template, agent_id)

    def location_at(self, selector: str, agent_id: str) -> Location:
        if re.search(r"://|\b(host|dbname|password)=", selector):
            without_secrets(selector)
            scheme, _, rest = selector.partition(":")
            url = f"{scheme.lower()}:{rest}"
            return replace(standard_location(self.paths.state, agent_id), url=url)
        if "\0" in selector:
            raise InvalidInputError("a store (--store, session.store) must be the path of a file")
        path = self.paths.expand(selector.replace("{agentId}", agent_id))
        if os.path.isdir(path):
            raise InvalidInputError(f"{path} is a directory; name the {INDEX_NAME} of a store")
        return Location.select(path, agent_id)

    def agent(self, name: str | None) -> str:
        """The id of a configured agent; the default one for None."""
        if name is None:
            return self.settings.default_agent
        agent_id = ids.agent_id(name)
        if not any(map(str.isalnum, name)) or agent_id not in self.settings.roster:
            known = ", ".join(list(self.settings.roster)[:20])
            raise InvalidInputError(f"no agent {name!r} is configured; the agents are {known}")
        return agent_id

    def configured_locations(self) -> list[Location]:
        return _distinct([self.location(agent_id) for agent_id in self.settings.roster])

    def all_locations(self) -> list[Location]:
        """The stores of configured agents, then the stores that are only found on disk."""
        folders = files.scan(f"{self.paths.state}/agents")
        names = sorted(folder.name for folder in folders if folder.is_dir(follow_symlinks=False))
        url = self.location(self.settings.default_agent).url
        found = [replace(standard_location(self.paths.state, name), url=url) for name in names]
        return _distinct(self.configured_locations() + list(filter(_stays_inside, found)))


def standard_location(state: str, agent_id: str) -> Location:
    return Location.select(f"{state}/agents/{agent_id}/sessions/{INDEX_NAME}", agent_id)


def _stays_inside(location: Location) -> bool:
    root = os.path.dirname(location.directory)
    return files.is_within(location.index, root) and files.is_within(location.database, root)


def _distinct(locations: list[Location]) -> list[Location]:
    first: dict[str, Location] = {}
    for location in locations:
        first.setdefault(location.database, location)
    return list(first.values())


def read_document(paths: Paths, env: Mapping[str, str]) -> Document | None:
    if not os.path.lexists(paths.config):
        return None
    roots = env.get("OPENCLAW_INCLUDE_ROOTS", "").split(os.pathsep)
    return Document(paths.config, [root for root in roots if os.path.isabs(root)])


def from_data(data: dict[str, Any], paths: Paths, env: Mapping[str, str]) -> Config:
    try:
        variables = Variables(env, f"{paths.state}/.env", data.get("env"))
        return Config(paths, *check(data, variables), data, variables)
    except ConfigError as error:
        raise ConfigError(f"{paths.config}: {error}") from None


def load(paths: Paths, env: Mapping[str, str]) -> Config:
    document = read_document(paths, env)
    config = from_data(document.data if document else {}, paths, env)
    sources = [source.path for source in document.sources] if document else [paths.config]
    config.sources.extend(sources)
    return config
