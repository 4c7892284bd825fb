"""`openclaw sessions search`."""

from collections.abc import Iterator
from functools import partial

import click

from openclaw import clock
from openclaw.cli import options, terminal
from openclaw.cli.options import Count, Selection, skipping_store
from openclaw.cli.sessions import indexed
from openclaw.errors import OpenClawError
from openclaw.sessions.queries import SearchTerms, terms_of
from openclaw.store.matching import KeyPattern
from openclaw.store.search.searching import SearchRequest, SearchResults, merge_results, search


@click.command("search")
@click.argument("query", nargs=-1, required=True)
@options.selection_options
@options.match_option
@indexed.since_option
@indexed.until_option
@click.option("--any", "is_any_enough", is_flag=True, help="Any of the words, the best first.")
@click.option("--limit", type=Count(), default=10, help="How many hits [10].")
@options.json_option
def search_sessions(
    selection: Selection,
    query: tuple[str, ...],
    match: str | None,
    since: int | None,
    until: int | None,
    is_any_enough: bool,
    limit: int,
    as_json: bool,
) -> None:
    """Find messages that have all the words, in any form. Text in double quotes is exact.

    \b
    Example:
      openclaw sessions search 'lisbon "window seat"' --since 30d
    """
    pattern = KeyPattern(match or "*")
    terms = terms_of(" ".join(query), *indexed.period(since, until), is_any_enough=is_any_enough)
    request = SearchRequest(terms, limit, lambda row: pattern.matches(row.key))
    locations, parts = selection.locations(), []
    for location in locations:
        with skipping_store(location, OpenClawError, may_skip=len(locations) > 1):
            parts.append(indexed.read(selection.config, location, partial(search, request=request)))
    found = merge_results(parts, limit)
    terminal.print_result(as_json, found, _lines(found, terms, match))
    if not parts:
        raise click.exceptions.Exit(1)


def _lines(found: SearchResults, terms: SearchTerms, match: str | None) -> Iterator[str]:
    for hit in found.results:
        when = clock.to_iso(hit.timestamp)[:19].replace("T", " ") if hit.timestamp else "(no time)"
        earlier = f" (--generation {hit.generation})" if hit.generation else ""
        yield f"{when} {hit.role} in {hit.session_key}{earlier}{' (packed)' * hit.packed}"
        yield f"  {hit.snippet}"
        yield ""
    if found.truncated:
        yield "There are more: see --limit"
    if not terms.phrases:
        yield "The query has no word: punctuation is not searched."
    elif not found.results:
        is_narrow = len(terms.phrases) > 1 and not terms.is_any_enough
        yield "No message has all of that: try --any" if is_narrow else "No message has that."
        if match and not match.lower().startswith(("*", "agent:")):
            yield f"--match must fit a whole key: try '*:{match}'"
