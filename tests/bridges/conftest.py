import pytest

from tests.bridges.discord_server import Discord
from tests.bridges.slack_server import Slack
from tests.bridges.telegram_server import Telegram
from tests.serving import eventually

SERVERS = {"telegram": Telegram, "discord": Discord, "slack": Slack}


@pytest.fixture(params=SERVERS)
def network(request, with_bridges):
    with SERVERS[request.param]().running() as network:
        yield network


def only(name):
    return pytest.mark.parametrize("network", [name], indirect=True)


def account(client, name):
    return client.call("channels.status")["channels"][name]


def wait_for_state(served, name, state="connected"):
    client = served.connect()
    eventually(lambda: account(client, name)["state"] == state, 60)
    return client


@pytest.fixture
def connect(start, model, network):
    """Starts a gateway whose bridge admits Ann, and waits until that is connected."""

    def connect(**settings):
        section = network.config(allowFrom=[network.ann], **network.open_room()) | settings
        served = start(**model.config(), channels={network.name: section})
        served.client = wait_for_state(served, network.name)
        return served

    return connect
