"""Converts plain data to `Settings`, with errors that name the key."""

import re
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from openclaw.config.section import Ignored, Section, StrictSection, Word
from openclaw.config.settings import Settings
from openclaw.config.upgrades import upgrade
from openclaw.config.variables import Variables
from openclaw.errors import ConfigError

S = TypeVar("S", bound=Section)
_KEEPS_SPACES = re.compile(r"(?i)(password|prompt|patterns?|prefix)(\[\d+\])?$")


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
            return _as_meant(self._variables.substitute(value, where), options, where)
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


def _as_meant(text: str, options: tuple[Any, ...], where: str) -> Any:
    """Forgive letter case, spaces around a value, and quotes around a number or a boolean."""
    kinds = [get_args(each)[0] if get_origin(each) is Annotated else each for each in options]
    choices = [name for each in kinds if get_origin(each) is Literal for name in get_args(each)]
    word = text.strip().lower()
    if named := [name for name in choices if isinstance(name, str) and name.lower() == word]:
        return named[0]
    if word in ("true", "false") and (bool in kinds or (word == "true") in choices):
        return word == "true"
    if Word in options:
        return word
    if str in kinds:
        return text if _KEEPS_SPACES.search(where) else text.strip()
    if (int in kinds or float in kinds) and re.fullmatch(r"-?[0-9]{1,30}(\.[0-9]+)?", word):
        whole, _, fraction = word.partition(".")
        return float(word) if fraction.strip("0") else int(whole)
    if choices:
        raise ConfigError(f"{where}: {text!r} is not one of {', '.join(map(str, choices))}")
    return text


def _suggestion(key: str, known: list[str]) -> str:
    from difflib import get_close_matches  # Only an error needs it.

    by_lowered = {name.lower(): name for name in known}
    nearest = get_close_matches(key.strip().lower(), by_lowered, n=1, cutoff=0.5)
    if nearest:
        return f"did you mean {by_lowered[nearest[0]]}?"
    return f"the settings here are {', '.join(known)}"
