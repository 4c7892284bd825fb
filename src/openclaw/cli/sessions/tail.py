"""`openclaw sessions tail`."""

import signal
import time
from contextlib import suppress
from functools import cache
from itertools import islice, takewhile
from typing import Any

import click
import msgspec
from msgspec import Struct

from _fastcore import flags
from openclaw import clock
from openclaw.cli import terminal
from openclaw.cli.options import Selection, flag, selection_options
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.sessions import jsontext
from openclaw.store.types import Query


class _Event(Struct, rename="camel"):
    type: str = ""
    ts: str | int = ""
    source: str = "runtime"
    provider: str = ""
    model_id: str = ""
    data: dict[str, Any] = {}


_EVENT = msgspec.json.Decoder(_Event)


class _Watch:
    def __init__(self, location: Location, keys: list[str]) -> None:
        self._location, self._keys = location, keys
        self._newest: bytes | None = None
        self._warn = cache(terminal.warn)  # --follow opens the store again every second.
        self.exists = False

    def new_lines(self, limit: int | None) -> list[tuple[int, str]]:
        """The lines since the last call, each with its time."""
        with opening.one_session(self._location, self._keys, self._warn) as session:
            if session is None:
                return []
            self.exists, seen, trajectory = True, self._newest, session.current.trajectory
            self._newest = next(trajectory.lines_backwards(), None)
            lines = takewhile(lambda line: line != seen, trajectory.lines_backwards())
            events = (jsontext.decode_leniently(_EVENT, line) for line in lines)
            shown = list(islice((each for each in events if each.source == "runtime"), limit))
            return [_line(session.key, event) for event in reversed(shown)]


@click.command()
@click.option("--session-key", metavar="KEY", help="Else all that run, else the newest.")
@click.option(
    "--tail",
    "count",
    type=click.IntRange(0, 2**31),
    default=80,
    metavar="N",
    help="Events for each session [80].",
)
@flag("--follow", help="Go on until Ctrl-C.")
@selection_options
def tail(session_key: str | None, count: int, follow: bool, selection: Selection) -> None:
    """Show how turns are going, without their words.

    \b
    Example:
      openclaw sessions tail --follow
    """
    watches = [_Watch(*selection.locate(session_key))] if session_key else _defaults(selection)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        _print_new_lines(watches, count)
        if not any(watch.exists for watch in watches):
            line = f"No session found for {session_key}." if session_key else "No sessions found."
            terminal.print_lines([line])
            return
        while follow:
            time.sleep(1)
            _print_new_lines(watches, None)


def _print_new_lines(watches: list[_Watch], limit: int | None) -> None:
    lines = [line for watch in watches for line in watch.new_lines(limit)]
    terminal.print_lines(line for _, line in sorted(lines, key=lambda each: each[0]))


def _defaults(selection: Selection) -> list[_Watch]:
    """Watch all running sessions, or else the newest session."""
    running: list[_Watch] = []
    newest: list[tuple[int, _Watch]] = []
    for location in selection.locations():
        with opening.for_reading(location, terminal.warn) as opened:
            for row in opened.store.rows(Query(with_flags=flags.RUNNING)):
                running.append(_Watch(location, [row.key]))
            for row in opened.store.rows(Query(without_flags=flags.HIDDEN), 1):
                newest.append((row.updated_at, _Watch(location, [row.key])))
    return running or [watch for _, watch in sorted(newest, key=lambda each: each[0])[-1:]]


def _line(key: str, event: _Event) -> tuple[int, str]:
    at = clock.read_time(event.ts) or 0
    cells = (clock.to_iso(at)[11:19], _cell(event.type, 16), _cell(key, 30), _preview(event))
    return at, " ".join(cells).rstrip()


def _cell(text: str, width: int) -> str:
    return text.ljust(width) if len(text) <= width else text[: width - 1] + "…"


def _preview(event: _Event) -> str:
    data = event.data
    tool = data.get("name") or data.get("toolName") or "tool"
    match event.type:
        case "session.started" | "prompt.submitted" | "trace.truncated":
            return event.type.replace(".", " ")
        case "prompt.skipped":
            return f"prompt skipped: {data.get('reason', '')}".removesuffix(": ")
        case "context.compiled":
            tools = data.get("tools")
            count = f" ({len(tools)} tools)" if isinstance(tools, list) else ""
            return f"context compiled{count}"
        case "tool.call":
            return f"{tool} {{...redacted...}}"
        case "tool.timeout":
            return f"{tool} timeout"
        case "tool.result":
            has_failed = data.get("success") is False or data.get("isError")
            status = "error" if has_failed else data.get("status", "done")
            return f"{tool} {'ok' if data.get('success') else status}"
        case "model.completed":
            outcomes = {"timedOut": "timeout", "aborted": "aborted", "promptError": "error"}
            outcome = next((word for name, word in outcomes.items() if data.get(name)), "done")
            return f"{event.provider}/{event.model_id} {outcome}".lstrip("/ ")
        case "session.ended":
            return str(data.get("status") or "ended")
    return str(data.get("status") or data.get("name") or "")
