"""Converts plain data to `Settings`, with errors that name the key."""

from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from openclaw.config.section import Ignored, Section, StrictSection
from openclaw.config.settings import Settings
from openclaw.config.upgrades import upgrade
from openclaw.config.variables import Variables
from openclaw.errors import ConfigError

S = TypeVar("S", bound=Section)


def check(data: dict[str, Any], variables: Variables) -> tuple[Settings, list[str]]:
    """The settings, and the keys that have no effect here."""
    if changes := "; ".join(upgrade(data)[1]):
        raise ConfigError(f"old settings ({changes}): run `openclaw doctor --fix` to update them")
    return read_section(data, Settings, variables)


def read_section(data: dict[str, Any], kind: type[S], variables: Variables) -> tuple[S, list[str]]:
    reader = _Reader(variables)
    try:
        return msgspec.convert(reader.read(data, kind, ""), kind), reader.ignored
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        raise ConfigError(f"{where.rstrip('`')}: {problem}") from None


class _Reader:
    """Walks data along with its type, and substitutes variables only in settings that are read."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self.ignored: list[str] = []

    def read(self, value: Any, kind: Any, where: str) -> Any:
        options = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
        if kind is object:
            return value  # The code that uses this setting checks it.
        if Ignored in options:
            self.ignored.append(where)
            return None
        if isinstance(value, float) and value.is_integer():
            return int(value)  # In JavaScript, 5.0 and 5 are the same number.
        for option in options:
            origin, inner = get_origin(option), get_args(option)
            if isinstance(value, list) and origin is tuple:
                return [self.read(item, inner[0], f"{where}[{n}]") for n, item in enumerate(value)]
            if isinstance(value, dict) and origin is dict:
                return {key: self.read(value[key], inner[1], f"{where}.{key}") for key in value}
            if isinstance(value, dict) and origin is None and issubclass(option, Section):
                return self._section(value, option, where)
        if isinstance(value, str):
            value = self._variables.substitute(value, where)
            if get_origin(options[0]) is Literal and value not in get_args(options[0]):
                choices = ", ".join(get_args(options[0]))
                raise ConfigError(f"{where}: {value!r} is not one of {choices}")
        return value

    def _section(self, data: dict[str, Any], section: type[Section], where: str) -> dict[str, Any]:
        fields = dict(zip(section.__struct_encode_fields__, section.__struct_fields__, strict=True))
        hints: dict[str, Any] = {}
        for base in reversed(section.__mro__):
            hints |= getattr(base, "__annotations__", {})
        strict = issubclass(section, StrictSection)
        known = {}
        for key, value in data.items():
            path = f"{where}.{key}".lstrip(".")
            if key not in fields:
                if strict or key.strip().lower() in map(str.lower, fields):
                    raise ConfigError(f"{path} is not a setting; {_suggestion(key, list(fields))}")
                self.ignored.append(path)
            elif value is not None:
                known[key] = self.read(value, hints[fields[key]], path)
            elif strict:
                raise ConfigError(f"{path} is null; give it a value or leave it out")
        return known


def _suggestion(key: str, known: list[str]) -> str:
    from difflib import get_close_matches  # Only an error needs it.

    by_lowered = {name.lower(): name for name in known}
    nearest = get_close_matches(key.strip().lower(), by_lowered, n=1, cutoff=0.5)
    if nearest:
        return f"did you mean {by_lowered[nearest[0]]}?"
    return f"the settings here are {', '.join(known)}"
