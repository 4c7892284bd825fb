"""Cron expressions, with the meaning that Node's library gives them."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo

from cronsim import CronSim, CronSimError

_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def next_time(expression: str, zone: tzinfo, now: int) -> int | None:
    """The first time after `now`. Raises ValueError for an expression that cannot be honoured."""
    start = datetime.fromtimestamp(now // 1000, UTC).astimezone(zone)
    try:
        series = [CronSim(each, start) for each in _alternatives(expression)]
    except CronSimError as error:
        raise ValueError(str(error)) from None
    # In the repeated hour of a clock change, a series starts with times of the first pass.
    times = (next((at for at in map(_milliseconds, each) if at > now), None) for each in series)
    return min(filter(None, times), default=None)


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp()) * 1000


def _alternatives(expression: str) -> Iterator[str]:
    """A day of the month and a weekday are alternatives, even if one of them is a step."""
    text = expression.strip().upper()
    fields = _NICKNAMES.get(text.lower(), text).split()
    if len(fields) not in (5, 6):
        raise ValueError("it needs five fields, or six with the seconds first")
    if "?" in text:  # Node's library reads it as * in some places, and as any day in others.
        raise ValueError("write * in place of ?")
    *time, day, month, weekday = fields
    if any(re.search(r"(^|,)\w+/", each) for each in (*time, day, month, weekday)):
        raise ValueError("a step needs a range before it, as in 5-59/10")
    weekday = re.sub(r"(?<!SUN)-SUN\b", "-7", weekday)
    if "*" in (day, weekday):
        yield " ".join([*time, day, month, weekday])
    else:
        yield " ".join([*time, day, month, "*"])
        yield " ".join([*time, "*", month, weekday])
