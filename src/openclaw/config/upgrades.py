"""Settings of older releases, and what they are called today."""

from typing import Any

import msgspec

from openclaw.config.document import INCLUDE
from openclaw.config.quantities import parse_duration

_RENAMED = (
    ("resetByType", "dm", "direct"),
    ("maintenance", "pruneDays", "pruneAfter"),
    ("threadBindings", "ttlHours", "idleHours"),
)
_RETIRED = (
    "parentForkMaxTokens",
    "typingMode",
    "typingIntervalSeconds",
    "writeLock",
    "agentToAgent",
)
_SPAWN_FLAGS = ("spawnSubagentSessions", "spawnAcpSessions")


def upgrade(data: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """A config in today's form, and a line for each change. If both are set, the new key wins."""
    if not isinstance(data.get("session"), dict):
        return data, []
    session = msgspec.to_builtins(data["session"])  # a deep copy
    changes = []

    def block(name: str) -> dict[str, Any]:
        found = session.get(name)
        return found if isinstance(found, dict) else {}

    if "idleMinutes" in session:
        session.setdefault("reset", {"mode": "idle"})
        block("reset").setdefault("idleMinutes", session.pop("idleMinutes"))
        changes.append("session.idleMinutes is now session.reset.idleMinutes")
    for name, old, new in _RENAMED:
        if old in block(name):
            block(name).setdefault(new, block(name).pop(old))
            changes.append(f"session.{name}.{old} is now session.{name}.{new}")
    threads = block("threadBindings")
    if spawn := [threads.pop(flag) for flag in _SPAWN_FLAGS if flag in threads]:
        threads.setdefault("spawnSessions", all(spawn))
        changes.append(f"session.threadBindings.{' and '.join(_SPAWN_FLAGS)} are now spawnSessions")
    for name in _RETIRED:
        if name in session:
            del session[name]
            changes.append(f"session.{name} is gone")
    maintenance = block("maintenance")
    if "rotateBytes" in maintenance:
        del maintenance["rotateBytes"]
        changes.append("session.maintenance.rotateBytes is gone")
    for name in ("pruneAfter", "resetArchiveRetention"):
        if name in maintenance and _is_zero(maintenance[name]):
            del maintenance[name]
            changes.append(f"session.maintenance.{name} of zero gives way to the default")
    return data | {"session": session}, changes


def upgrade_part(part: dict[str, Any], whole: dict[str, Any]) -> dict[str, Any]:
    """One file of a config, upgraded so that all files together give the upgraded whole."""
    versions = (upgrade(part)[0], part, whole, upgrade(whole)[0])
    if not all(isinstance(each.get("session"), dict) for each in versions):
        return versions[0]
    return part | {"session": _reconcile(*(each["session"] for each in versions))}


def _reconcile(block: dict[str, Any], before: Any, whole: Any, wanted: Any) -> dict[str, Any]:
    """Keep a key that the upgrade added to one file's block only if no other file sets it."""
    before, whole = (each if isinstance(each, dict) else {} for each in (before, whole))
    result = {}
    for name, value in block.items():
        if isinstance(value, dict) and isinstance(wanted.get(name), dict):
            result[name] = _reconcile(value, before.get(name), whole.get(name), wanted[name])
        elif name in before and (name in wanted or name == INCLUDE):
            result[name] = value
        elif name in wanted and name not in whole:
            result[name] = wanted[name]
    return result


def _is_zero(value: Any) -> bool:
    try:
        return parse_duration(value) == 0
    except ValueError:
        return False
