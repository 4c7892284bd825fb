"""Config files as plain data: JSON5 and `$include`."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from openclaw import files, limits
from openclaw.errors import ConfigError

INCLUDE = "$include"


class ConfigFile(Struct, frozen=True):
    """One file of the config, and the keys under which it is included."""

    path: str
    mount: tuple[str, ...]


def read_file(path: str) -> Any:
    with open(path, "rb") as file:
        data = file.read(limits.CONFIG_BYTES_MAX + 1)
    if len(data) > limits.CONFIG_BYTES_MAX:
        raise ConfigError(f"{path} is over {limits.CONFIG_BYTES_MAX >> 20} MiB: is it a config?")
    try:
        return msgspec.json.decode(data)
    except (ValueError, RecursionError):
        return _read_json5(path, data)


def _read_json5(path: str, data: bytes) -> Any:
    import pyjson5  # A config in plain JSON need not pay for this import.

    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    if not text.strip():
        # A failed write can empty the file, and the defaults might remove sessions that it kept.
        raise ConfigError(f"{path} is empty: put it back from a copy, or write {{}} for defaults")
    try:
        return pyjson5.decode(text, maxdepth=limits.CONFIG_DEPTH_MAX)
    except pyjson5.Json5NestingTooDeep:
        raise ConfigError(f"{path} nests deeper than {limits.CONFIG_DEPTH_MAX} levels") from None
    except pyjson5.Json5DecoderException as error:
        reason, _, rest = (error.message or "").partition(" near ")
        if reason == "No JSON data found":
            return {}
        offset = int(rest.partition(",")[0]) if rest[:1].isdigit() else len(text)
        line = text.count("\n", 0, max(0, offset - 1)) + 1
        raise ConfigError(f"{path}, line {line}: not valid JSON5 ({reason})") from None


class Document:
    """A config file with its includes merged in."""

    def __init__(self, path: str, include_roots: Sequence[str] = ()) -> None:
        self.sources: list[ConfigFile] = []
        self._roots = [os.path.dirname(path), os.path.dirname(os.path.realpath(path))]
        self._roots += include_roots
        self.data = self._load(path, (), ())
        if not isinstance(self.data, dict):
            raise ConfigError(f"{path} must hold one object: {{ ... }}")

    def _load(self, path: str, mount: tuple[str, ...], chain: tuple[str, ...]) -> Any:
        self.sources.append(ConfigFile(path, mount))
        return self._resolve(read_file(path), mount, (*chain, path))

    def _resolve(self, value: Any, mount: tuple[str, ...], chain: tuple[str, ...]) -> Any:
        if len(mount) > limits.CONFIG_DEPTH_MAX:
            raise ConfigError(f"{chain[-1]} nests deeper than {limits.CONFIG_DEPTH_MAX} levels")
        if isinstance(value, list):
            return [self._resolve(item, (*mount, "[]"), chain) for item in value]
        if not isinstance(value, dict):
            return value
        own = {
            key: self._resolve(item, (*mount, key), chain)
            for key, item in value.items()
            if key != INCLUDE
        }
        if INCLUDE not in value:
            return own
        names = value[INCLUDE] if isinstance(value[INCLUDE], list) else [value[INCLUDE]]
        merged: Any = {}
        for name in names:
            merged = _merge(merged, self._load(self._included(name, chain), mount, chain))
        if own and not isinstance(merged, dict):
            raise ConfigError(f"{chain[-1]}: {INCLUDE} beside other keys must give an object")
        return _merge(merged, own) if own else merged

    def _included(self, name: Any, chain: tuple[str, ...]) -> str:
        where = f"{chain[-1]}: {INCLUDE} {name!r}"
        if not isinstance(name, str) or "\0" in name:
            raise ConfigError(f"{where} must be a path or a list of paths")
        path = os.path.normpath(os.path.join(os.path.dirname(chain[-1]), name))
        if not any(files.is_within(path, root) for root in self._roots):
            raise ConfigError(
                f"{where} is outside the config's directory: move the file there, "
                "or add its directory to OPENCLAW_INCLUDE_ROOTS"
            )
        if not os.path.isfile(path):
            raise ConfigError(f"{where} names no file")
        if path in chain:
            raise ConfigError(f"{where} includes itself in a circle")
        if len(chain) > limits.INCLUDE_DEPTH_MAX or len(self.sources) > limits.INCLUDE_FILES_MAX:
            raise ConfigError(
                f"{where} is past the limit of {limits.INCLUDE_DEPTH_MAX} levels "
                f"and {limits.INCLUDE_FILES_MAX} files"
            )
        return path


def _merge(base: Any, over: Any) -> Any:
    if isinstance(base, list) and isinstance(over, list):
        return base + over
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merge(base.get(key), value) for key, value in over.items()}
    return over
