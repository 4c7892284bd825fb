"""`openclaw status`."""

import socket
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import click

from openclaw import clock
from openclaw.cli import cells, remote, terminal
from openclaw.cli.options import flag, json_option, load_config, skipping_store
from openclaw.client import discovery
from openclaw.config.gateway import gateway_settings
from openclaw.config.loading import Config
from openclaw.engine import opening
from openclaw.errors import OpenClawError, StoreError
from openclaw.gateway import status as summary
from openclaw.sessions.models import Models

_PROBE_MS = 3000


@click.command()
@flag("--deep", help="Have each bridge check its token too.")
@json_option
def status(deep: bool, as_json: bool) -> None:
    """Say whether the gateway answers, and show the latest sessions.

    \b
    Example:
      openclaw status --json
    """
    config = load_config()
    models = Models(config.settings)
    sessions = summary.overall_summary(_agents(config, models), config.settings, models)
    gateway = _probe(config)
    document = {"gateway": gateway, "sessions": sessions}
    lines = list(_lines(gateway, sessions))
    if deep and gateway["reachable"]:
        from openclaw.cli.channels import bridge_lines  # A plain status starts faster without it.

        probed = remote.call(discovery.ConnectionOptions(), "channels.status", probe=True)
        document["channels"] = probed["channelAccounts"]
        lines[1:1] = bridge_lines(probed["channelAccounts"])
    terminal.print_result(as_json, document, lines)


def _agents(config: Config, models: Models) -> Iterator[dict[str, Any]]:
    for location in config.configured_locations():
        agent, now = location.agent_id, clock.now_ms()
        with skipping_store(location, StoreError):
            with opening.for_reading(location, terminal.warn) as opened:
                found = summary.agent_summary(agent, location.shown, opened.store, models, now)
            yield found


def _probe(config: Config) -> dict[str, Any]:
    found: dict[str, Any] = {"mode": "local", "url": None, "reachable": False, "error": None}
    try:
        found["mode"] = gateway_settings(config).mode
        address = discovery.configured_gateway(config, discovery.ConnectionOptions())
        found["url"], url = address.shown, urlsplit(address.url)
        # Try plain TCP first: if nothing listens, the WebSocket library need not be imported.
        port = url.port or (443 if url.scheme == "wss" else 80)
        socket.create_connection((url.hostname, port), _PROBE_MS / 1000).close()
        with remote.connect(address, _PROBE_MS):
            found["reachable"] = True
    except (OpenClawError, OSError, ValueError) as error:
        found["error"] = terminal.explain(error)
    return found


def _lines(gateway: dict[str, Any], sessions: dict[str, Any]) -> Iterator[str]:
    state = "answers" if gateway["reachable"] else f"does not answer ({gateway['error']})"
    yield f"Gateway: {gateway['url'] or gateway['mode']} {state}"
    yield f"Model: {sessions['defaults']['model']}"
    agents = ", ".join(f"{each['agentId']} {each['count']:,}" for each in sessions["byAgent"][:10])
    yield f"Sessions: {sessions['count']:,} ({agents}{', ...' * (len(sessions['byAgent']) > 10)})"
    for row in sessions["recent"]:
        tokens = cells.tokens(row["totalTokens"], row["contextTokens"])
        yield f"  {cells.age(row['age']):9} {row['model']:14} {tokens:20} {row['key']}"
