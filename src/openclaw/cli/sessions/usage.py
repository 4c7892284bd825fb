"""`openclaw sessions usage`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click
from msgspec.structs import asdict

from openclaw.cli import cells, terminal
from openclaw.cli.options import Selection, json_option, selection_options
from openclaw.cli.sessions import indexed
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.maintenance.usage import Share, StoreUsage, measure, measure_in_place
from openclaw.migrate.findings import Findings
from openclaw.plurals import counted
from openclaw.store.locating import locate

if TYPE_CHECKING:
    from openclaw.maintenance.token_report import Grouping


@click.command()
@selection_options
@click.option("--tokens", is_flag=True, help="Show tokens and their cost instead of bytes.")
@indexed.since_option
@indexed.until_option
@click.option(
    "--by",
    type=click.Choice(["session", "person", "model", "agent", "day"], case_sensitive=False),
    help="What a row of tokens is [session].",
)
@json_option
def usage(
    selection: Selection,
    tokens: bool,
    since: int | None,
    until: int | None,
    by: "Grouping | None",
    as_json: bool,
) -> None:
    """Show where the bytes are, or who has spent which tokens.

    \b
    Examples:
      openclaw sessions usage --all-agents
      openclaw sessions usage --tokens --since 7d --by person
    """
    if tokens:
        from openclaw.cli.sessions import token_usage

        token_usage.report(
            selection, by or "session", indexed.period(since, until), as_json=as_json
        )
        return
    if by or since is not None or until is not None:
        raise click.UsageError("--since, --until and --by go with --tokens")
    stores = [_measure(location) for location in selection.locations()]
    document = stores[0] if len(stores) == 1 else {"allAgents": True, "stores": stores}
    lines = [line for store in stores for line in ("", *_lines(store))]
    terminal.print_result(as_json, document, lines[1:])


def _measure(location: Location) -> StoreUsage:
    findings = Findings()
    if not locate(location).exists and (found := measure_in_place(location, findings)):
        opening.warn_of(findings, terminal.warn)
        return found
    with opening.for_reading(location, terminal.warn) as opened:
        return measure(opened.store)


def _lines(store: StoreUsage) -> Iterator[str]:
    yield f"Store: {store.store_path}"
    packs = counted(store.packs, "pack")
    yield f"Sessions: {store.sessions:,} live, {store.packed_sessions:,} in {packs}"
    yield ""
    for name, count in (*asdict(store.bytes).items(), ("total", store.total_bytes)):
        yield f"{name.replace('_', ' '):20} {cells.size(count):>11}"
    yield from _shares("Kind", store.by_kind)
    yield from _shares("Largest", store.largest_sessions)
    if store.bytes.import_archive:
        yield ""
        yield "Once you will not go back to Node: openclaw sessions purge --import-archive"


def _shares(title: str, shares: list[Share]) -> Iterator[str]:
    if shares:
        yield ""
        yield f"{'Size':>11} {'Sessions':>9} {'Events':>11}  {title}"
    for each in shares:
        size, name = cells.size(each.bytes), each.key or each.kind
        yield f"{size:>11} {each.sessions:9,} {each.events:11,}  {name}"
