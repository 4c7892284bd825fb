"""A copy of a state directory starts nothing by itself until it is confirmed."""

import shutil
import time

import pytest

from tests.bridges.conftest import account, wait_for_state
from tests.bridges.telegram_server import Telegram
from tests.gateway.test_turns import held
from tests.serving import eventually, serving
from tests.support import Site


@pytest.mark.parametrize("how", ["copied", "restored"])
def test_a_copy_waits_for_its_operator(start, site, model, tmp_path, with_bridges, how):
    with Telegram().running() as telegram:
        original = start(**model.config())
        site.ok("cron", "add", "--name", "often", "--every", "1s", "--message", "tick")
        held(original.connect())
        original.kill()
        site.configure(**model.config(), channels={"telegram": telegram.config()})
        place = tmp_path / "other/state"
        if how == "copied":
            shutil.copytree(site.state, place)
        else:
            site.ok("backup", "create", "--output", tmp_path / "backup.tar.zst")
            site.ok("backup", "restore", tmp_path / "backup.tar.zst", "--target", place)
        model.requests.clear()

        with serving(copy := Site(place)) as served:
            client = wait_for_state(served, "telegram", "off")
            assert "gateway confirm" in account(client, "telegram")["lastError"]
            assert "gateway confirm" in copy.ok("cron", "status").out
            time.sleep(1.6)
            assert (model.requests, telegram.polls) == ([], 0)
            assert "Confirmed" in copy.ok("gateway", "confirm").out
            eventually(lambda: model.requests and telegram.polls, 60)
        assert "Nothing was waiting" in copy.ok("gateway", "confirm").out


def test_a_directory_that_was_only_moved_goes_on(start, site, tmp_path):
    served = start()
    served.connect().inbound("ann", reply=False)
    served.stop()
    with serving(Site(site.state.rename(tmp_path / "moved"))) as served:
        assert served.connect().call("cron.status")["pausedBecause"] is None
