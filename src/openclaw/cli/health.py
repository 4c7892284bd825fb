"""`openclaw health`."""

import click

from openclaw.cli import remote, terminal
from openclaw.cli.channels import bridge_lines
from openclaw.cli.options import json_option
from openclaw.client.discovery import ConnectionOptions
from openclaw.plurals import counted


@click.command()
@remote.connection_options
@json_option
@click.pass_context
def health(context: click.Context, connection: ConnectionOptions, as_json: bool) -> None:
    """Ask the gateway how it is. Exit 1 if it does not answer, or cannot read its store.

    \b
    Example:
      openclaw health --json
    """
    found = remote.call(connection, "health")
    accounts = {
        name: list(each.get("accounts", {}).values())
        for name, each in found.get("channels", {}).items()
    }
    lines = [
        "Gateway: ok"
        if found["ok"]
        else "Gateway: its store cannot be read; see `openclaw status`",
        f"Agent {found['defaultAgentId']}: {counted(found['sessions']['count'], 'session')}",
        *bridge_lines(accounts),
    ]
    if reason := found.get("pausedBecause"):
        lines.append(f"Bridges and cron jobs wait: {reason}")
    terminal.print_result(as_json, found, lines)
    if not found["ok"]:
        context.exit(1)
