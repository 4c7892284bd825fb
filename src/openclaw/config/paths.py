"""Where the state directory, the config and each store are."""

import os
import re
from collections.abc import Mapping

from msgspec import Struct

from openclaw.config import ids
from openclaw.errors import InvalidInputError

# Node still reads the names that the project had before, where today's are not there.
_CONFIG_NAMES = ("openclaw.json", "clawdbot.json")
_STATE_DIRECTORIES = ("~/.openclaw", "~/.clawdbot")
INDEX_NAME = "sessions.json"
DATABASE_NAME = "openclaw-agent.sqlite"
SIDE_DATABASE_NAME = "openclaw-sessions.sqlite"
IMPORT_ARCHIVE_NAME = "session-sqlite-import-archive"
_POSTGRES_URL = (
    r"(?i:postgres(?:ql)?)://(?:(?P<user>[^:@/?#]*)(?::[^@/?#]*)?@)?"
    r"(?P<place>(?:(?:\[[^]@]*\]|[^:@/?#,]*+)(?::\d+)?,?)*+(?:/[^@?#]*)?)(?:\?[^@]*)?"
)


class Paths(Struct, frozen=True):
    home: str
    state: str
    config: str
    profile: str | None = None

    @classmethod
    def find(cls, env: Mapping[str, str], profile: str | None = None) -> "Paths":
        user_home = env.get("HOME") or os.path.expanduser("~")
        home = _expand(env.get("OPENCLAW_HOME", "").strip() or "~", user_home)
        suffix = _profile_suffix(profile or env.get("OPENCLAW_PROFILE"))
        named = env.get("OPENCLAW_STATE_DIR", "").strip() or (suffix and f"~/.openclaw{suffix}")
        states = [_expand(each, home) for each in ([named] if named else _STATE_DIRECTORIES)]
        state = _first_existing(states)
        config = env.get("OPENCLAW_CONFIG_PATH", "").strip() or config_in(state, *states)
        return cls(home, state, _expand(config, home), profile)

    @property
    def scratch(self) -> str:
        """For files that last only as long as one job. A gateway empties it when it starts."""
        return f"{self.state}/tmp/exports"

    def expand(self, path: str) -> str:
        return _expand(path, self.home)


def config_in(*directories: str) -> str:
    """The config of the first directory that has one, or else where the first would have it."""
    return _first_existing([f"{each}/{name}" for each in directories for name in _CONFIG_NAMES])


def _first_existing(paths: list[str]) -> str:
    return next(filter(os.path.lexists, paths), paths[0])


def _expand(path: str, home: str) -> str:
    return os.path.abspath(home + path[1:] if path == "~" or path.startswith("~/") else path)


def _profile_suffix(profile: str | None) -> str:
    if not profile or profile.lower() == "default":
        return ""
    if not re.fullmatch(ids.ID_PATTERN, profile, re.ASCII | re.IGNORECASE):
        raise InvalidInputError(
            f"--profile {profile!r} is not a profile name: use up to 64 letters, digits, - and _"
        )
    return f"-{profile}"


def without_secrets(url: str) -> str:
    """The URL without password and query. Refuse one whose password cannot be told apart."""
    parts = re.fullmatch(_POSTGRES_URL, url)
    if parts is None:
        raise InvalidInputError(
            "a store is the path of a file, or postgresql://user:password@host/database with "
            "any @ / ? # in the password percent-encoded"
        )
    return f"postgresql://{parts['user'] + '@' if parts['user'] else ''}{parts['place']}"


class Location(Struct, frozen=True):
    """The files of one agent's store, whichever release wrote them."""

    agent_id: str
    index: str  # the legacy `sessions.json`
    database: str  # our database, unless Node's has this name; see `side_database`
    standard: bool  # laid out as `agents/<id>/sessions` and `agents/<id>/agent`
    url: str = ""  # set for a store in PostgreSQL; it may hold a password, so print `shown`

    @classmethod
    def select(cls, selector: str, agent_id: str) -> "Location":
        """The store that an absolute path to its index or its database names."""
        directory, name = os.path.split(selector)
        root, folder = os.path.split(directory)
        is_database = name in (DATABASE_NAME, SIDE_DATABASE_NAME)
        if (name == INDEX_NAME and folder == "sessions") or (is_database and folder == "agent"):
            parent, owner = os.path.split(root)
            if os.path.basename(parent) == "agents":
                index = f"{root}/sessions/{INDEX_NAME}"
                return cls(ids.agent_id(owner), index, f"{root}/agent/{DATABASE_NAME}", True)
        if name == INDEX_NAME or is_database:
            return cls(agent_id, f"{directory}/{INDEX_NAME}", f"{directory}/{DATABASE_NAME}", False)
        stem, suffix = os.path.splitext(selector)
        if suffix == ".sqlite":
            return cls(agent_id, stem.removesuffix(".sessions") + ".json", selector, False)
        return cls(agent_id, selector, f"{stem}.sqlite", False)

    @property
    def is_in_files(self) -> bool:
        """Whether the store is files on this machine, which can be copied, moved and measured."""
        return not self.url

    @property
    def identity(self) -> str:
        """Equal for two locations of one database, whichever links lead to it."""
        return self.shown if self.url else os.path.realpath(self.database)

    def is_same_store(self, other: "Location") -> bool:
        realpath = os.path.realpath
        return self.url == other.url and realpath(self.index) == realpath(other.index)

    @property
    def shown(self) -> str:
        return f"{without_secrets(self.url)}#{self.agent_id}" if self.url else self.database

    @property
    def directory(self) -> str:
        """The sessions directory, which holds the packs and any files that Node left."""
        return os.path.dirname(self.index)

    @property
    def state(self) -> str | None:
        """The state directory around a standard store in files."""
        has_state = self.standard and self.is_in_files
        return os.path.normpath(f"{self.directory}/../../..") if has_state else None

    @property
    def stem(self) -> str:
        """The name that tells this store's files from another store's in the same directory."""
        return os.path.splitext(os.path.basename(self.index))[0]

    @property
    def side_database(self) -> str:
        """Our database's path if Node's has the usual name. If this file exists, it is used."""
        directory, name = os.path.split(self.database)
        if name == DATABASE_NAME:
            return f"{directory}/{SIDE_DATABASE_NAME}"
        return f"{directory}/{self.stem}.sessions.sqlite"

    @property
    def import_archive(self) -> str:
        if self.standard:
            return f"{os.path.dirname(self.directory)}/{IMPORT_ARCHIVE_NAME}"
        return f"{self.directory}/{IMPORT_ARCHIVE_NAME}/{self.stem}"
