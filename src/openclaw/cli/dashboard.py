"""`openclaw dashboard`."""

import webbrowser
from urllib.parse import urlsplit

import click

from openclaw.cli import remote, terminal
from openclaw.cli.options import flag, load_config
from openclaw.client import discovery
from openclaw.client.discovery import ConnectionOptions

_TIMEOUT_MS = 10_000


@click.command()
@flag("--no-open", help="Print the link, and open no browser.")
@remote.connection_options
def dashboard(no_open: bool, connection: ConnectionOptions) -> None:
    """Open the gateway's page in a browser, signed in.

    The link holds no credential. It works once, within two minutes.

    \b
    Examples:
      openclaw dashboard
      openclaw dashboard --no-open
    """
    address = discovery.configured_gateway(load_config(), connection)
    with remote.connect(address, connection.timeout_ms or _TIMEOUT_MS) as gateway:
        code = gateway.call("dashboard.link", {})["code"]
    url = urlsplit(address.shown)
    page = f"{url.scheme.replace('ws', 'http')}://{url.netloc}{url.path.rstrip('/')}/"
    # A browser never sends the fragment, so no proxy can log the code.
    link = f"{page}#link={code}"
    if no_open:
        terminal.print_lines([link])
    elif webbrowser.open(link):
        terminal.print_lines([f"Opened {page} in your browser."])
    else:
        terminal.warn("no browser could be started; open this link within two minutes")
        terminal.print_lines([link])
