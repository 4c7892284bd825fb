"""`openclaw agent`."""

import re
import signal
from contextlib import nullcontext, suppress
from typing import Any

import click

from _fastcore.ids import new_id
from openclaw import limits
from openclaw.cli import remote, terminal
from openclaw.cli.options import existing_file, flag, json_option, load_config
from openclaw.client import discovery, temporary_gateway
from openclaw.client.discovery import ConnectionOptions
from openclaw.client.protocol import ProtocolError
from openclaw.errors import InvalidInputError, OpenClawError

_FILE_CHARS_MAX = 4 * limits.MIB
_GRACE_SECONDS = 30  # how much longer than the turn's timeout the command waits for an answer


@click.command()
@click.option("-m", "--message", metavar="TEXT", help="What to say.")
@click.option("--message-file", type=existing_file, help="The same, from a file.")
@click.option("--agent", "agent_id", metavar="ID", help="The agent; alone, its main session.")
@click.option("--session-key", metavar="KEY", help="The session.")
@click.option("--session-id", metavar="ID", help="The session with this id.")
@click.option("-t", "--to", metavar="PEER", help="The session of this person's DMs.")
@click.option("--channel", metavar="NAME", help="The channel of --to.")
@click.option("--model", metavar="NAME", help="The model for this turn.")
@click.option("--thinking", metavar="LEVEL", help="How hard it reasons.")
@flag("--deliver", help="Send the reply to the chat too.")
@click.option(
    "--timeout", type=click.IntRange(0, 2**21), default=600, metavar="S", help="0 is none [600]."
)
@flag("--local", help="With no gateway running: start one for this turn.")
@json_option
def agent(timeout: int, local: bool, as_json: bool, **given: Any) -> None:
    """Have the gateway run one turn, and print the reply.

    \b
    Example:
      openclaw agent --agent main -m "What is on today?"
    """
    text = _text(given.pop("message"), given.pop("message_file"))
    if not any(given[name] for name in ("agent_id", "session_key", "session_id", "to")):
        raise click.UsageError("give --agent, --session-key, --session-id or --to")
    params = {_camel_case(name): value for name, value in given.items() if value}
    params |= {"message": text, "timeout": timeout, "idempotencyKey": new_id()}
    config = load_config()
    source = (
        temporary_gateway.started(config.paths)
        if local
        else nullcontext(discovery.configured_gateway(config, ConnectionOptions()))
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    wait_ms = (timeout + _GRACE_SECONDS) * 1000 if timeout else None
    with source as address, remote.connect(address, wait_ms) as gateway:
        try:
            reply = gateway.call("agent", params, expect_final=True)
        except ProtocolError as error:
            if not as_json:  # An answer that was cut off is still worth reading.
                _print_reply(error.payload or {})
            raise
        except KeyboardInterrupt:
            if gateway.accepted:
                run = {name: gateway.accepted[name] for name in ("sessionKey", "runId")}
                with suppress(OpenClawError):
                    gateway.call("chat.abort", run)
            raise
    if as_json:
        terminal.print_json(reply)
    else:
        _print_reply(reply)


def _print_reply(reply: dict[str, Any]) -> None:
    for payload in reply.get("result", {}).get("payloads", []):
        terminal.print_lines((payload.get("text") or "").splitlines())


def _camel_case(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)


def _text(message: str | None, path: str | None) -> str:
    if (message is None) == (path is None):
        raise click.UsageError("give one of --message and --message-file")
    if path:
        try:
            with open(path, encoding="utf-8-sig") as file:
                message = file.read(_FILE_CHARS_MAX + 1)
        except UnicodeDecodeError:
            raise InvalidInputError(f"{path} is not UTF-8 text: save it as that") from None
    if not (message and message.strip()) or len(message) > _FILE_CHARS_MAX:
        raise InvalidInputError("a message (--message) must not be blank, nor over 4 MiB")
    if re.match(r"/compact(\s|:|$)", message.strip(), re.IGNORECASE):
        raise InvalidInputError("/compact is no message: use `openclaw sessions compact KEY`")
    return message
