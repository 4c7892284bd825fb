"""`openclaw sessions list`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from heapq import merge
from itertools import islice, repeat, starmap

import click

from _fastcore import flags
from openclaw import clock
from openclaw.cli import cells, options, terminal
from openclaw.cli.options import Count, Selection, flag, skipping_store
from openclaw.engine import opening
from openclaw.errors import StoreError
from openclaw.plurals import counted
from openclaw.sessions.entry import Row, kind_of, parse_entry
from openclaw.sessions.models import Models
from openclaw.sessions.summary import agent_of, flag_words, marks_of, summarize
from openclaw.store.matching import KeyPattern
from openclaw.store.types import Query

# A store with at most this many rows to show is read and closed at once: there may be hundreds.
_READ_AT_ONCE_ROWS_MAX = 1000

Listed = tuple[Row, str]  # a row, and the agent of its store


@click.command("list")
@options.selection_options
@click.option("--active", type=Count(), metavar="MINUTES", help="Only those updated this recently.")
@click.option("--limit", type=Count(or_all=True), default=100, help="How many, at most [100].")
@options.match_option
@flag("--verbose", help="Show every column, and keys in full.")
@options.json_option
def list_sessions(
    selection: Selection,
    active: int | None,
    limit: int | None,
    match: str | None,
    verbose: bool,
    as_json: bool,
) -> None:
    """List sessions, newest first.

    \b
    Example:
      openclaw sessions list --all-agents --limit all --json
    """
    now = clock.now_ms()
    since = now - active * clock.MINUTE_MS if active else 0
    models = Models(selection.config.settings)
    with ExitStack() as stack:
        paths, total, rows = _newest(stack, selection, since, match, limit)
        count = min(total, limit or total)
        if not as_json:
            terminal.print_lines(_heading(selection.all_agents, paths, count, total, active))
            if sys.stdout.isatty() and not verbose:
                table = _table_for_terminal(rows, models, now, selection.all_agents)
            else:  # A script gets exactly Node's table.
                table = _table(rows, models, now, selection.all_agents, verbose)
            terminal.print_lines(table if count else ["No sessions."])
            return
        stores = [{"agentId": agent, "path": path} for agent, path in paths.items()]
        source = {"path": None, "stores": stores, "allAgents": True}
        head = {
            **(source if selection.all_agents else {"path": stores[0]["path"]}),
            "count": count,
            "totalCount": total,
            "limitApplied": limit,
            "hasMore": count < total,
            "activeMinutes": active,
        }
        sessions = (summarize(row, agent_of(row.key, agent), models, now) for row, agent in rows)
        terminal.print_json_with_list(head, "sessions", sessions)


def _newest(
    stack: ExitStack, selection: Selection, since: int, match: str | None, limit: int | None
) -> tuple[dict[str, str], int, Iterator[Listed]]:
    """The path of each agent's store, the count of matching rows, and the newest of those rows."""
    pattern = None if match is None else KeyPattern(match)
    paths, total = {}, 0
    streams: list[Iterable[Listed]] = []
    for location in selection.locations():
        with skipping_store(location, StoreError, may_skip=selection.all_agents):
            with ExitStack() as holding:
                store = holding.enter_context(opening.for_reading(location, terminal.warn)).store
                holding.enter_context(store.snapshot())
                query = Query(since, pattern.live_ids(store) if pattern else None, flags.HIDDEN)
                count = store.count(query)
                rows = zip(store.rows(query, limit), repeat(location.agent_id))
                if min(count, limit or count) <= _READ_AT_ONCE_ROWS_MAX:
                    streams.append(list(rows))
                else:
                    streams.append(rows)
                    stack.enter_context(holding.pop_all())
            paths[location.agent_id] = store.path
            total += count
    if not paths:
        raise StoreError("no store could be read")
    return paths, total, islice(merge(*streams, key=lambda each: -each[0].updated_at), limit)


def _heading(
    all_agents: bool, paths: dict[str, str], count: int, total: int, active: int | None
) -> Iterator[str]:
    if all_agents:
        yield f"Stores: {len(paths)} ({', '.join(paths)})"
    else:
        yield from (f"Store: {path}" for path in paths.values())
    cut = f" of {total} (limit {count}; --limit all shows the rest)" if count < total else ""
    yield f"Sessions: {count}{cut}"
    if active:
        yield f"Active in the last {counted(active, 'minute')}"


def _table(
    rows: Iterable[Listed], models: Models, now: int, all_agents: bool, verbose: bool
) -> Iterator[str]:
    agent_column = "{0:10} " if all_agents else ""
    layout = (agent_column + "{1:11} {2:26} {3:9} {4:14} {5:18} {6:20} {7}").format
    yield layout("Agent", "Kind", "Key", "Age", "Model", "Runtime", "Tokens (ctx %)", "Flags")
    for row, store_agent in rows:
        entry, agent = parse_entry(row.entry), agent_of(row.key, store_agent)
        model = models.resolve(agent, entry)
        yield layout(
            agent,
            kind_of(row.flags),
            row.key if verbose else cells.key_cell(row.key),
            cells.age(now - row.updated_at),
            model[1],
            "ACP" if row.flags & flags.ACP else "OpenClaw Default",
            cells.tokens(entry.total_tokens, models.context_tokens(entry, model)),
            " ".join([*marks_of(row.flags), *flag_words(entry)]),
        )


def _table_for_terminal(
    rows: Iterable[Listed], models: Models, now: int, all_agents: bool
) -> Iterator[str]:
    from openclaw.cli.fitted_table import fitted

    def described(row: Row, store_agent: str) -> list[str]:
        entry, agent = parse_entry(row.entry), agent_of(row.key, store_agent)
        model, total = models.resolve(agent, entry), entry.total_tokens
        return [
            row.key,
            agent if all_agents and not row.key.startswith("agent:") else "",
            entry.label or "",
            cells.age(now - row.updated_at),
            " ".join(marks_of(row.flags)),
            "" if total is None else cells.tokens(total, models.context_tokens(entry, model)),
            model[1],
        ]

    heads = "Key", "Agent", "Label", "Age", "Marks", "Tokens (ctx %)", "Model"
    return fitted(heads, starmap(described, rows), ("Model", "Tokens (ctx %)"))
