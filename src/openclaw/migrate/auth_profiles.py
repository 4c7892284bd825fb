"""The model credentials that Node has stored. They are read where they are, and never copied."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from openclaw.config.paths import DATABASE_NAME
from openclaw.errors import ConfigError
from openclaw.migrate.node_tables import SHARED_DATABASE, table_rows
from openclaw.sessions import jsontext


class AuthProfile(Struct, rename="camel"):
    provider: str = ""
    type: str = "api_key"  # or token, or oauth
    key: Any = None
    api_key: Any = None
    key_ref: Any = None
    token: Any = None
    token_ref: Any = None

    @property
    def secret(self) -> Any:
        return self.key_ref or self.token_ref or self.key or self.api_key or self.token


def read_profiles(state: str, agent_directories: list[str]) -> dict[str, AuthProfile]:
    """By id. An earlier directory's profile hides a later one's, and the shared one."""
    profiles: dict[str, AuthProfile] = {}
    for where, text in _documents(state, agent_directories):
        try:
            document = msgspec.json.decode(text, type=dict[str, Any])
        except jsontext.UNREADABLE as error:
            raise ConfigError(f"the auth profiles in {where} cannot be read: {error}") from None
        listed = document.get("profiles", document)  # The oldest files are keyed by provider.
        for name, fields in listed.items() if isinstance(listed, dict) else ():
            with suppress(msgspec.ValidationError):
                profile = msgspec.convert(fields, AuthProfile)
                profile.provider = (profile.provider or name.partition(":")[0]).strip().lower()
                profiles.setdefault(name, profile)
    return profiles


def _documents(state: str, agent_directories: list[str]) -> Iterator[tuple[str, str]]:
    """Each release has kept them in another place, and the newer places come first."""
    for directory in agent_directories:
        path = f"{directory}/{DATABASE_NAME}"
        yield from ((path, row["store_json"]) for row in table_rows(path, "auth_profile_store"))
    path = f"{state}/{SHARED_DATABASE}"
    for row in table_rows(path, "config_machine_state", "state_key = 'authProfiles.store'"):
        yield path, row["value_json"]
    for directory in agent_directories:
        for path in (f"{directory}/auth-profiles.json", f"{directory}/auth.json"):
            with suppress(FileNotFoundError, NotADirectoryError):
                with open(path, encoding="utf-8-sig", errors="replace") as file:
                    yield path, file.read().strip() or "{}"
