"""What the audit reports, and how it words a remediation."""

import re
from typing import Literal

import msgspec
from msgspec import Struct

Severity = Literal["critical", "warn", "info"]
SEVERITIES: tuple[Severity, ...] = ("critical", "warn", "info")

Path = tuple[str | int, ...]  # the keys and indexes that lead to a setting


class Finding(Struct, rename="camel"):
    check_id: str
    severity: Severity
    title: str
    detail: str
    remediation: str  # Text for the user to type is in backquotes.


def name_of(path: Path) -> str:
    def step(part: str | int) -> str:
        is_plain = isinstance(part, str) and re.fullmatch(r"[\w-]+", part)
        return f".{part}" if is_plain else f"[{_json(part)}]"

    return "".join(map(step, path)).removeprefix(".")


def setting(*changes: tuple[Path, object]) -> str:
    return "Set " + " and ".join(f"`{name_of(path)}: {_json(value)}`" for path, value in changes)


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
