"""Finds the settings that have no effect. It imports every section, so only `doctor` loads it."""

from contextlib import suppress

from openclaw.config.bridges import BridgeSettings
from openclaw.config.gateway import GatewayRoot
from openclaw.config.loading import Config
from openclaw.config.secrets import SecretSettings
from openclaw.config.tools import ToolSettings
from openclaw.config.turns import TurnSettings
from openclaw.errors import ConfigError


def ignored_settings(config: Config) -> list[str]:
    """The keys of the file that have no effect here: those that every reader ignores."""
    readers = [config.ignored]
    for section in (GatewayRoot, TurnSettings, ToolSettings, SecretSettings, BridgeSettings):
        with suppress(ConfigError):  # The gateway reports this error when it starts.
            readers.append(config.read(section)[1])

    def is_ignored(key: str, ignored: list[str]) -> bool:
        return any(key == each or key.startswith((f"{each}.", f"{each}[")) for each in ignored)

    keys = dict.fromkeys(key for ignored in readers for key in ignored if key != "env")
    return [key for key in keys if all(is_ignored(key, ignored) for ignored in readers)]
