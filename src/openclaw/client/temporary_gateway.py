"""A gateway that lasts for one command."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile

from openclaw.client import gateway_lock
from openclaw.client.credentials import Secret
from openclaw.client.discovery import GatewayAddress
from openclaw.config.paths import Paths
from openclaw.errors import OpenClawError


@contextmanager
def started(paths: Paths) -> Iterator[GatewayAddress]:
    if gateway_lock.find(paths.state):
        raise OpenClawError(f"a gateway serves {paths.state}: leave out --local")
    arguments = ["gateway", "--port", "0", "--bind", "loopback"]
    command = [sys.executable, "-P", "-m", "openclaw", *arguments]
    places = {"OPENCLAW_STATE_DIR": paths.state, "OPENCLAW_CONFIG_PATH": paths.config}
    env = os.environ | places | {"OPENCLAW_TEMPORARY_GATEWAY": "1"}
    # The gateway gets its own process group, so that Ctrl-C stops the turn before the gateway.
    with (
        TemporaryFile("w+") as log,
        subprocess.Popen(command, env=env, stderr=log, process_group=0) as process,
    ):
        try:
            while not ((record := gateway_lock.find(paths.state)) and record.url):
                if process.poll() is not None:
                    log.seek(0)
                    raise OpenClawError(f"the gateway did not start: {log.read()[-1000:].strip()}")
                time.sleep(0.02)
            yield GatewayAddress(record.url, Secret(record.secret), True)
        finally:
            process.terminate()
