"""`openclaw channels`."""

from collections.abc import Iterator
from typing import Any

import click

from openclaw.cli import cells, remote, terminal
from openclaw.cli.options import flag, json_option
from openclaw.client.discovery import ConnectionOptions


@click.group()
def channels() -> None:
    """The bridges to Telegram, Discord and Slack.

    \b
    Example:
      openclaw channels status --probe
    """


@channels.command()
@flag("--probe", help="Have each network check its token now. Exit 1 if one fails.")
@remote.connection_options
@json_option
@click.pass_context
def status(
    context: click.Context, probe: bool, connection: ConnectionOptions, as_json: bool
) -> None:
    """Show whether each bridge is connected.

    \b
    Example:
      openclaw channels status
    """
    found = remote.call(connection, "channels.status", probe=probe)
    accounts = found["channelAccounts"]
    terminal.print_result(as_json, found, [*bridge_lines(accounts), *_outbox_lines(found)])
    if any(
        not each.get("probe", {"ok": True})["ok"] for listed in accounts.values() for each in listed
    ):
        context.exit(1)


def _outbox_lines(status: dict[str, Any]) -> Iterator[str]:
    for each in status.get("outbox", ()):
        age = cells.age(status["ts"] - each["oldestAt"])
        waiting = f"{each['replies']:,} not sent yet, the oldest from {age}"
        yield f"Replies for {each['channel']} ({each['accountId']}): {waiting}"


def bridge_lines(accounts: dict[str, list[dict[str, Any]]]) -> Iterator[str]:
    if not accounts:
        yield "No bridge is configured."
    for channel, listed in accounts.items():
        for each in listed:
            probe = each.get("probe") or {}
            state = each.get("state") or ("running" if each.get("running") else "stopped")
            words = (
                f"{state} as {each['name']}"
                if each.get("connected") and each.get("name")
                else state
            )
            problem = probe.get("error") or each.get("lastError")
            tail = f": {problem}" if problem else ", and its token works" if probe else ""
            yield f"{channel} ({each['accountId']}): {words}{tail}"
