"""`session.maintenance`: as written, and as numbers."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Annotated, Literal

from msgspec import Meta, Struct

from _fastcore.keys import fold
from openclaw.config.quantities import parse_duration, parse_size
from openclaw.config.section import Ignored, Section, StrictSection

Quantity = str | int | float
Mode = Literal["enforce", "warn"]

DISK_BYTES_DEFAULT = 10 << 30


class Rule(Struct, frozen=True):
    pattern: str
    prune_after_ms: int | None  # None: never


class Retention(Struct, frozen=True):
    mode: Mode
    prune_after_ms: int
    max_entries: int
    rules: tuple[Rule, ...]
    archive_retention_ms: int | None
    erase_after_ms: int | None
    max_disk_bytes: int | None
    high_water_bytes: int | None
    # Only a disk budget that the operator configured may destroy data; the default one may not.
    budget_is_set: bool

    @property
    def destroys(self) -> bool:
        return bool(self.budget_is_set or self.archive_retention_ms or self.erase_after_ms)

    @property
    def cap_trigger(self) -> int:
        """The row count at which a gateway applies the cap. The slack batches the removals."""
        cap = self.max_entries
        return cap + 1 if cap < 50 else cap + max(25, -(-cap // 10))


class RuleSettings(StrictSection, frozen=True):
    match: Annotated[str, Meta(min_length=1)]
    prune_after: Quantity


class MaintenanceSettings(StrictSection, frozen=True):
    mode: Mode = "enforce"
    prune_after: Quantity = "30d"
    max_entries: Annotated[int, Meta(ge=1, le=2**53)] = 500
    rules: tuple[RuleSettings, ...] = ()
    reset_archive_retention: Quantity | bool = False
    erase_after: Quantity | bool = False
    max_disk_bytes: Quantity | bool | None = None
    high_water_bytes: Quantity = 0
    archive_dashboard_after: Ignored | None = None
    preserve_recent: Ignored | None = None
    cold_storage: Ignored | None = None

    def __post_init__(self) -> None:
        _ = self.retention  # A bad value must stop every command, not just a cleanup.

    @cached_property
    def retention(self) -> Retention:
        budget = DISK_BYTES_DEFAULT
        if self.max_disk_bytes is False:
            budget = 0
        elif self.max_disk_bytes is not None:
            budget = _read("maxDiskBytes", parse_size, self.max_disk_bytes)
        high_water = _read("highWaterBytes", parse_size, self.high_water_bytes)
        return Retention(
            mode=self.mode,
            prune_after_ms=_read("pruneAfter", _period, self.prune_after),
            max_entries=self.max_entries,
            rules=tuple(_rule(index, rule) for index, rule in enumerate(self.rules)),
            archive_retention_ms=_optional("resetArchiveRetention", self.reset_archive_retention),
            erase_after_ms=_optional("eraseAfter", self.erase_after),
            max_disk_bytes=budget or None,
            high_water_bytes=min(budget, high_water or max(1, budget * 4 // 5)) or None,
            budget_is_set=self.max_disk_bytes is not None,
        )


class CronRetention(Section, frozen=True):
    """The part of the `cron` section that a cleanup reads."""

    store: str = ""  # Node's jobs.json, for an import
    session_retention: Quantity | bool = "24h"

    def __post_init__(self) -> None:
        _ = self.period_ms

    @cached_property
    def period_ms(self) -> int | None:
        """As in Node, a bare number is hours, and false or zero keeps the runs."""
        if self.session_retention is False:
            return None
        hours = partial(parse_duration, default_unit="h")
        return _read("sessionRetention", hours, self.session_retention) or None


def _optional(name: str, value: Quantity | bool) -> int | None:
    return None if value is False else _read(name, _period, value)


def _rule(index: int, rule: RuleSettings) -> Rule:
    if fold(str(rule.prune_after)) == "never":
        return Rule(rule.match, None)
    return Rule(rule.match, _read(f"rules[{index}].pruneAfter", _period, rule.prune_after))


def _period(value: Quantity) -> int:
    period = parse_duration(value)
    if not period:
        raise ValueError("it must be longer than zero; leave it out to get the default")
    return period


def _read(name: str, parse: Callable[[Quantity], int], value: Quantity) -> int:
    try:
        return parse(value)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
