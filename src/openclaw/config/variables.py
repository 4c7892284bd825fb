"""`${NAME}` in config strings."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from openclaw.errors import ConfigError


class Variables:
    """Looks in the environment, then in the state directory's `.env`, then in `env` settings."""

    def __init__(self, env: Mapping[str, str], dotenv_path: str = "", inline: Any = None) -> None:
        self._env = env
        self.dotenv_path = dotenv_path
        self._inline = inline if isinstance(inline, dict) else {}

    def get(self, name: str) -> str | None:
        value = self._env.get(name) or self._fallbacks.get(name)
        return value if isinstance(value, str) and value else None

    def differs_from(self, other: "Variables") -> bool:
        return self._fallbacks != other._fallbacks

    @cached_property
    def _fallbacks(self) -> dict[str, Any]:
        nested = self._inline.get("vars")
        values: dict[str, Any] = self._inline | (nested if isinstance(nested, dict) else {})
        if os.path.isfile(self.dotenv_path):
            from dotenv import dotenv_values  # It is slow to import, and seldom needed.

            try:
                values |= dotenv_values(self.dotenv_path, interpolate=False, encoding="utf-8-sig")
            except UnicodeDecodeError:
                raise ConfigError(f"{self.dotenv_path} is not UTF-8: save it as UTF-8") from None
        return values

    def substitute(self, text: str, where: str) -> str:
        def replace(match: re.Match[str]) -> str:
            if match[1]:
                return match[0][1:]
            value = self.get(match[2])
            if value is None:
                raise ConfigError(f"{where} needs the environment variable {match[2]}: set it")
            return value

        return re.sub(r"\$(\$?)\{([A-Z_][A-Z0-9_]*)\}", replace, text) if "${" in text else text
