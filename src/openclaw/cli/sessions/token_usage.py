"""`openclaw sessions usage --tokens`."""

from collections.abc import Iterator

from openclaw.cli import terminal
from openclaw.cli.options import Selection
from openclaw.cli.sessions import indexed
from openclaw.errors import StoreError
from openclaw.maintenance.token_report import Grouping, TokenReport, TokenRow, rows_of


def report(selection: Selection, by: Grouping, period: tuple[int, int], *, as_json: bool) -> None:
    config = selection.config
    count = TokenReport(config.settings, by, *period).count
    parts = [
        indexed.read(config, location, count, with_leftovers=True)
        for location in selection.locations()
    ]
    if any(part.indexing for part in parts):
        raise StoreError(
            "not every transcript could be counted, so a sum would be wrong: try again"
        )
    rows = rows_of(parts)
    terminal.print_result(as_json, {"rows": rows}, _lines(rows, by))


def _lines(rows: list[TokenRow], by: str) -> Iterator[str]:
    if not rows:
        yield "No model call in this period has recorded its tokens."
        return
    yield f"{'Cost':>12} {'Input':>14} {'Output':>13} {'Cached':>14}  {by.capitalize()}"
    figures = [
        (
            row.cost,
            row.input_tokens,
            row.output_tokens,
            row.cache_read_tokens + row.cache_write_tokens,
        )
        for row in rows
    ]
    total = tuple(map(sum, zip(*figures, strict=True)))
    for each, name in zip([*figures, total], [*(row.name for row in rows), "Total"], strict=True):
        yield f"{f'${each[0]:,.4f}':>12} {each[1]:14,} {each[2]:13,} {each[3]:14,}  {name}"
    if unpriced := sum(row.unpriced_calls for row in rows):
        yield ""
        yield f"{unpriced:,} calls have no price: set `cost` on their models in models.providers."
