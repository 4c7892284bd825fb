"""`openclaw sessions copy`."""

from collections.abc import Iterator

import click

from openclaw.cli import terminal
from openclaw.cli.options import Selection, json_option, selection_options
from openclaw.cli.progress import ProgressBar
from openclaw.client import gateway_lock
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.errors import InvalidInputError, StoreError
from openclaw.maintenance import copying
from openclaw.plurals import counted
from openclaw.store.locating import count_gateways_on_server, locate, stores_on_server


@click.command()
@click.option("--to", required=True, metavar="STORE", help="As session.store would name it.")
@selection_options
@json_option
def copy(selection: Selection, to: str, as_json: bool) -> None:
    """Copy sessions, packs, cron jobs and the outbox into another store, and verify them.

    Without --agent it copies every agent's. The source stays as it is, and a copy that was
    interrupted goes on when it is run again. The target must not have been in use.

    \b
    Examples:
      openclaw sessions copy --to postgresql://claw@db.internal/openclaw
      openclaw sessions copy --to '~/new/agents/{agentId}/sessions/sessions.json'
    """
    config = selection.config
    pairs = [(each, config.location_at(to.strip(), each.agent_id)) for each in _sources(selection)]
    _check(pairs)
    results = []
    with ProgressBar() as bar:
        for origin, target in pairs:
            with (
                opening.for_writing(origin, terminal.warn) as source,
                opening.for_writing(target, terminal.warn, takes_copy=True) as store,
            ):
                bar.start(f"Copying {origin.agent_id}", copying.session_count(source))
                results.append(copying.copy(source, store, bar.advance))
    terminal.print_result(as_json, {"stores": results}, _lines(results))


def _sources(selection: Selection) -> list[Location]:
    config, named = selection.config, selection.locations()
    if selection.agent is None and (others := stores_on_server(config.paths.state, named[0])):
        named = others
    elif selection.agent is None and selection.store is None:
        named = config.all_locations()
    for location in named:
        opening.refuse_unless_imported(location, locate(location))
    found = [location for location in named if locate(location).exists]
    if not found:
        raise InvalidInputError("there is no store to copy: see session.store, --store and --agent")
    return found


def _check(pairs: list[tuple[Location, Location]]) -> None:
    sources, targets = ({pair[side].identity for pair in pairs} for side in (0, 1))
    if sources & targets:
        raise InvalidInputError("--to names the very store that is to be copied")
    if len(targets) < len(pairs):
        raise InvalidInputError("there are several agents: put {agentId} in --to, or give --agent")
    for location in (each for pair in pairs for each in pair):
        if count_gateways_on_server(location):
            raise StoreError(f"gateways run on {location.shown}: stop them first")
        if location.state:
            gateway_lock.refuse_while_gateway_runs(location.state)


def _lines(results: list[copying.Copied]) -> Iterator[str]:
    for each in results:
        yield f"{each.source} -> {each.target}"
        live = counted(each.sessions, "session")
        packed = f"{each.packed_sessions:,} in packs"
        yield f"  verified {live} ({each.copied_sessions:,} copied now), and {packed}"
        if each.only_in_target:
            yield f"  it also keeps {each.only_in_target:,} that the source has purged since"
    yield "To use the copy, set session.store to what --to names, and start the gateway."
