"""`openclaw sessions search`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click

from openclaw import clock, limits
from openclaw.cli import options, terminal
from openclaw.cli.options import Count, Selection, skipping_store
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.config.quantities import parse_duration
from openclaw.engine import opening
from openclaw.errors import CorruptStoreError, OpenClawError, StoreError
from openclaw.sessions.queries import phrases_of
from openclaw.store.contract import Store
from openclaw.store.matching import KeyPattern
from openclaw.store.opening import searchable
from openclaw.store.search import indexing
from openclaw.store.search.searching import SearchRequest, SearchResults, merge_results, search
from openclaw.store.types import SearchTerms


class Moment(click.ParamType[int]):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        text = str(value).strip()
        try:
            if text[-1:].lower() in ("d", "h", "m", "s"):
                return max(0, clock.now_ms() - parse_duration(text))
            return max(0, round(datetime.fromisoformat(text.upper()).timestamp() * 1000))
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is no time: write 7d, 12h, 2026-03-01 or 2026-03-01T09:30", param)


@click.command("search")
@click.argument("query", nargs=-1, required=True)
@options.selection_options
@options.match_option
@click.option("--since", type=Moment(), help="From then on: an age such as 7d, or a local time.")
@click.option("--until", type=Moment(), help="Before then.")
@click.option("--limit", type=Count(), default=10, help="How many hits [10].")
@options.json_option
def search_sessions(
    selection: Selection,
    query: tuple[str, ...],
    match: str | None,
    since: int | None,
    until: int | None,
    limit: int,
    as_json: bool,
) -> None:
    """Find messages that have all the words. Text in double quotes is a phrase.

    \b
    Example:
      openclaw sessions search 'lisbon "window seat"' --since 30d
    """
    last = limits.TIME_MS_MAX if until is None else until - 1
    pattern = KeyPattern(match or "*")
    terms = SearchTerms(phrases_of(" ".join(query)), since or 0, last)
    request = SearchRequest(terms, limit, lambda row: pattern.matches(row.key))
    locations, parts = selection.locations(), []
    for location in locations:
        with skipping_store(location, OpenClawError, may_skip=len(locations) > 1):
            parts.append(_search(selection.config, location, request))
    found = merge_results(parts, limit)
    terminal.print_result(as_json, found, _lines(found, terms, match))
    if not parts:
        raise click.exceptions.Exit(1)


def _search(config: Config, location: Location, request: SearchRequest) -> SearchResults:
    with opening.with_transcripts(location, terminal.warn) as found, searchable(found) as store:
        try:
            if store.search.is_behind():
                _catch_up(config, location, store)
        except CorruptStoreError:
            raise
        except StoreError as error:
            terminal.warn(f"some messages are not searched, since {error}")
        return search(store, request)


def _catch_up(config: Config, location: Location, store: Store) -> None:
    from openclaw.cli.jobs import perform  # Most searches have nothing to index.
    from openclaw.maintenance.cleanup import ProgressCallbacks
    from openclaw.maintenance.jobs import IndexJob

    def steps(_: object) -> tuple[int, int]:
        return due - store.search.count_due(), due

    def run_locally(progress: ProgressCallbacks) -> None:
        progress.start(due)
        indexing.catch_up(store, progress.advance)

    label, due = f"Indexing {location.agent_id}", store.search.count_due()
    perform(config, IndexJob(location), type(None), label, steps, run_locally)


def _lines(found: SearchResults, terms: SearchTerms, match: str | None) -> Iterator[str]:
    for hit in found.results:
        when = clock.to_iso(hit.timestamp)[:19].replace("T", " ") if hit.timestamp else "(no time)"
        earlier = f" (--generation {hit.generation})" if hit.generation else ""
        yield f"{when} {hit.role} in {hit.session_key}{earlier}"
        yield f"  {hit.snippet}"
        yield ""
    if found.truncated:
        yield "There are more: see --limit"
    if not terms.phrases:
        yield "The query has no word: punctuation is not searched."
    elif not found.results:
        yield "No message has all of that. Sessions in packs are not searched."
        if match and not match.lower().startswith(("*", "agent:")):
            yield f"--match must fit a whole key: try '*:{match}'"
