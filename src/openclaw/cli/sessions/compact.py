"""`openclaw sessions compact`."""

from typing import Any

import click

from openclaw.cli import remote, terminal
from openclaw.cli.options import Count, Selection, json_option, load_config
from openclaw.client import discovery
from openclaw.client.discovery import ConnectionOptions
from openclaw.errors import NotFoundError, OpenClawError
from openclaw.store.locating import is_blank

_MAY_BE_MISSING = {"allowMissing": True}


@click.command()
@click.argument("key")
@click.option("--max-lines", type=Count(), help="Keep this many lines, the header included.")
@click.option("--agent", metavar="ID", help="The agent of a key that names none.")
@remote.connection_options
@json_option
def compact(
    key: str, max_lines: int | None, agent: str | None, connection: ConnectionOptions, as_json: bool
) -> None:
    """Have the gateway shorten a transcript. All of it is kept beside the store.

    \b
    Example:
      openclaw sessions compact main --max-lines 200
    """
    try:
        result = _call(key, max_lines, agent, connection)
    except OpenClawError as error:
        if as_json:
            terminal.print_json({"ok": False, "key": key, "error": str(error)})
        raise
    if as_json:
        terminal.print_json(result)
    if not result.get("ok"):
        raise OpenClawError(f"{key} was not compacted: {result.get('reason')}")
    if not as_json:
        terminal.print_lines(_lines(key, result))


def _call(key: str, max_lines: int | None, agent: str | None, connection: ConnectionOptions) -> Any:
    config = load_config()
    location, _ = Selection(config, None if connection.url else agent, False, None).locate(key)
    address = discovery.gateway_serving(config, [location], connection)
    if address is None and not is_blank(location):
        raise OpenClawError(
            f"no gateway serves {location.directory}: start one with `openclaw gateway`"
        )
    address = address or discovery.configured_gateway(config, connection)
    named = {"key": key} | ({"agentId": agent} if agent else {})
    with remote.connect(address, connection.timeout_ms) as gateway:
        limit = {"maxLines": max_lines} if max_lines else {}
        result = gateway.call("sessions.compact", named | limit)
        # The protocol answers "ok" for an unknown key too, which a script would take for success.
        may_be_unknown = result.get("ok") and not (result.get("compacted") or result.get("kept"))
        if may_be_unknown and not gateway.call("sessions.resolve", named | _MAY_BE_MISSING)["ok"]:
            raise NotFoundError(f"there is no session {key}: `openclaw sessions` lists them")
        return result


def _lines(key: str, result: dict[str, Any]) -> list[str]:
    if not result.get("compacted"):
        return [f"{key} stays as it is: {result.get('reason') or 'it is short enough'}"]
    if summary := result.get("result"):
        before, after = summary.get("tokensBefore"), summary.get("tokensAfter", "?")
        return [f"Compacted {key}: {before} -> {after} tokens"]
    archive = [f"All of it is in {result['archived']}"] if result.get("archived") else []
    return [f"Compacted {key}: kept {result.get('kept')} lines", *archive]
