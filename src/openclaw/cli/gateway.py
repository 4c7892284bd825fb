"""`openclaw gateway`, which by itself is `gateway run`."""

import logging
from typing import Any

import click
import msgspec

from openclaw import files
from openclaw.cli import remote, terminal
from openclaw.cli.options import flag, json_option, load_config
from openclaw.client import discovery
from openclaw.client.credentials import Secret
from openclaw.client.discovery import ConnectionOptions
from openclaw.config.gateway import gateway_settings, port_of
from openclaw.engine import origin
from openclaw.store.locating import locate
from openclaw.store.opening import open_at

_CALL_TIMEOUT_MS = 10_000
_PORT = click.IntRange(0, 65535)


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Indent continuation lines, so that a newline in a key cannot forge a log record."""
        return "\n  ".join(map(terminal.plain, super().format(record).split("\n")))


@click.command()
@click.option("--port", type=_PORT, metavar="N", help="0 takes a free one [18789].")
@click.option("--bind", type=click.Choice(["loopback", "lan"]), help="Who can reach it [loopback].")
@click.option(
    "--token", default="", metavar="SECRET", help="In place of the configured credential."
)
@click.option("--password", default="", metavar="SECRET", help="The same, as a password.")
@click.option("--allow-unconfigured", is_flag=True, expose_value=False, hidden=True)
def run(port: int | None, bind: str | None, token: str, password: str) -> None:
    """Serve sessions until SIGTERM or Ctrl-C. A store of Node's is imported first.

    \b
    Example:
      openclaw gateway run --port 19000
    """
    config = load_config()
    from openclaw.gateway import server  # aiohttp is slow to import.

    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    port = port_of(config, gateway_settings(config)) if port is None else port
    server.run(config, port, bind, Secret(token, password))


@click.group(invoke_without_command=True, params=list(run.params), commands=[run])
@click.pass_context
def gateway(context: click.Context, /, **values: Any) -> None:
    """Run the gateway, or call one.

    \b
    Example:
      openclaw gateway
    """
    if context.invoked_subcommand is None:
        context.invoke(run, **values)
    elif values["port"] is not None and context.invoked_subcommand == "call":
        values["url"] = f"ws://127.0.0.1:{values['port']}"
    given = {name: value for name, value in values.items() if value is not None}
    context.default_map = dict.fromkeys(gateway.commands, given)


@gateway.command()
@click.argument("method")
@click.option("--params", default="{}", metavar="JSON", help="The method's params.")
@remote.connection_options
@flag("--expect-final", help="Wait past an answer of `accepted`.")
@json_option
def call(
    method: str, params: str, connection: ConnectionOptions, expect_final: bool, as_json: bool
) -> None:
    """Call one method, and print its answer.

    \b
    Example:
      openclaw gateway call sessions.list --params '{"limit": 5}'
    """
    try:
        parsed = msgspec.json.decode(params)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"--params is not JSON: {error}") from None
    address = discovery.configured_gateway(load_config(), connection)
    with remote.connect(address, connection.timeout_ms or _CALL_TIMEOUT_MS) as client:
        payload = client.call(method, parsed, expect_final=expect_final)
    terminal.print_lines([] if as_json else [f"Gateway call: {method}"])
    terminal.print_json(payload)


@gateway.command()
def confirm() -> None:
    """Let a copied or restored state directory start its bridges and cron jobs.

    Stop the original first, or both will answer the same chats.

    \b
    Example:
      openclaw gateway confirm
    """
    config = load_config()
    was_waiting = origin.is_restored(config.paths.state)
    for location in config.configured_locations():
        if locate(location).exists:
            with open_at(location) as store:
                was_waiting |= origin.is_copy(store)
                origin.record_place(store)
    files.remove(f"{config.paths.state}/{origin.RESTORED_MARK}")
    done = (
        "Confirmed: bridges and cron jobs may run."
        if was_waiting
        else "Nothing was waiting for that."
    )
    terminal.print_lines([done])
