"""`openclaw sessions restore`."""

from collections.abc import Iterator
from itertools import chain, filterfalse

import click

from openclaw import clock
from openclaw.cli import cells, terminal
from openclaw.cli.options import Selection, json_option, match_option, selection_options
from openclaw.config.paths import Location
from openclaw.errors import NotFoundError
from openclaw.maintenance import restoring
from openclaw.migrate import access
from openclaw.store.matching import KeyPattern
from openclaw.store.types import Removed


@click.command()
@click.argument("keys", nargs=-1, metavar="[KEY]...")
@selection_options
@click.option("--last", is_flag=True, help="Undo the latest cleanup.")
@click.option("--list", "lists", is_flag=True, help="Show what can be restored.")
@match_option
@json_option
def restore(
    selection: Selection,
    keys: tuple[str, ...],
    last: bool,
    lists: bool,
    match: str | None,
    as_json: bool,
) -> None:
    """Bring back removed sessions, by key or session id.

    A live session is never overwritten: what comes back under its key becomes an earlier
    generation.

    \b
    Examples:
      openclaw sessions restore --last
      openclaw sessions restore --list --match '*:cron:*'
    """
    if bool(keys) + last + lists > 1 or bool(keys) == (last or lists or match is not None):
        raise click.UsageError("give keys, or one of --last, --list and --match")
    pattern = KeyPattern("*" if match is None else match)
    if lists:
        _list(selection.locations(), pattern, as_json)
        return
    result, missing = restoring.Restored(), []
    if keys:
        for location, spellings in selection.by_store(keys).items():
            missing += _restore_named(location, spellings, result)
    else:
        _restore_matching(
            list(filterfalse(access.is_blank, selection.locations())), pattern, last, result
        )
    if as_json:
        ok = not missing and not result.blocked_files
        terminal.print_json({"ok": ok, "restored": result, "notFound": missing})
    else:
        terminal.print_lines(_summary(result))
    for name in result.blocked_files:
        terminal.fail(f"the file {name} stays in its pack: move the one that has its name away")
    for typed in missing:
        terminal.fail(
            f"no pack holds {typed}; `openclaw sessions restore --list` shows what they do"
        )
    if missing or result.blocked_files:
        raise click.exceptions.Exit(1)


def _restore_named(
    location: Location, spellings: dict[str, list[str]], result: restoring.Restored
) -> list[str]:
    if access.is_blank(location):
        return list(spellings)
    with access.for_writing(location, terminal.warn) as shelf:
        index, missing = shelf.store.removed, []
        records: dict[tuple[int, int], Removed] = {}
        for typed, keys in spellings.items():
            found = next(filter(None, map(index.of_key, [*keys, typed])), None)
            found = found or index.of_session_ids([typed])
            records |= {(record.pack, record.position): record for record in found}
            missing += [typed] * (not found)
        restoring.restore(shelf, restoring.best_first(records.values()), result)
    return missing


def _restore_matching(
    locations: list[Location], pattern: KeyPattern, last: bool, result: restoring.Restored
) -> None:
    latest = None
    if last:
        # One cleanup may have spanned the stores, and left some of them alone.
        for location in locations:
            with access.for_writing(location, terminal.warn) as shelf:
                latest = max(latest or 0, restoring.latest_cleanup(shelf) or 0)
        if not latest:
            raise NotFoundError("there is no cleanup to undo")
    for location in locations:
        with access.for_writing(location, terminal.warn) as shelf:
            records = restoring.removed_at(shelf, latest) if latest else restoring.everything(shelf)
            restoring.restore(
                shelf, (each for each in records if pattern.matches(each.key)), result
            )


def _summary(result: restoring.Restored) -> Iterator[str]:
    yield f"Restored {cells.counted(result.sessions, 'session')}."
    if result.earlier_generations:
        what = cells.counted(result.earlier_generations, "earlier generation")
        yield f"Added {what} to live sessions: see `openclaw sessions show KEY --generation 1`."
    if result.files:
        yield f"Put back {cells.counted(result.files, 'file')}."
    if result.sessions:
        yield "They are as old as before: to keep them, archive them or change the retention."


def _list(locations: list[Location], pattern: KeyPattern, as_json: bool) -> None:
    def found() -> Iterator[tuple[str, Removed]]:
        for location in locations:
            with access.for_reading(location, terminal.warn) as opened:
                if opened.awaits_import and not opened.exists:
                    terminal.warn(f"old archives show after `{access.import_command(location)}`")
                for record in opened.store.removed.newest_first():
                    if pattern.matches(record.key):
                        yield location.agent_id, record

    records = found()
    first = next(records, None)  # so that an error comes before any output
    records = chain([first], records) if first else iter(())
    if as_json:
        terminal.print_json_with_list({}, "sessions", (_as_json(*each) for each in records))
        return
    now, layout = clock.now_ms(), "{:17} {:9} {:>7} {:36} {}".format
    terminal.print_lines(
        [layout("Reason", "Removed", "Events", "Id", "Key") if first else "Nothing."]
    )
    terminal.print_lines(
        layout(
            each.reason, cells.age(now - each.removed_at), each.events, each.session_id, each.key
        )
        for _, each in records
    )


def _as_json(agent_id: str, record: Removed) -> dict[str, object]:
    return {
        "key": record.key,
        "agentId": agent_id,
        "sessionId": record.session_id,
        "reason": record.reason,
        "removedAt": record.removed_at,
        "updatedAt": record.updated_at,
        "events": record.events,
    }
