"""Keeps one process running for each account that the config names on a supported network."""

import asyncio
import logging
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable
from contextlib import suppress

import msgspec

from openclaw import clock
from openclaw.client.bridging import EXIT_FOR_GOOD, PROBE, BridgeReport, BridgeStart
from openclaw.config.loading import Config
from openclaw.engine.writer import StoreWriter
from openclaw.errors import OpenClawError
from openclaw.gateway.bridge_history import add_history
from openclaw.gateway.checks import wanted_bridges

_log = logging.getLogger("openclaw.gateway")
_PAUSE_SECONDS_MIN, _PAUSE_SECONDS_MAX = 0.5, 60
_STOP_SECONDS, _PROBE_SECONDS = 5, 10


class BridgeProcess:
    def __init__(self, start: BridgeStart) -> None:
        self.spec, self._start = start.spec, start
        self.state, self.bot, self.error = "starting", "", ""
        self.since, self.restarts = clock.now_ms(), 0
        self._name = f"the {self.spec.channel} bridge of account {self.spec.account}"
        self._process: Process | None = None
        self._probed: asyncio.Future[str] | None = None
        self._task = asyncio.create_task(self._supervise())

    def _set(self, state: str, error: str = "") -> None:
        if error and error != self.error:
            _log.error("%s: %s", self._name, error)
        if state != self.state:
            self.since = clock.now_ms()
        self.state, self.error = state, error

    async def _supervise(self) -> None:
        pause = _PAUSE_SECONDS_MIN
        if self.spec.problem:
            self._set("failed", self.spec.problem)
        while self.state != "failed":
            began = time.monotonic()
            try:
                status = await self._run_once()
            except OSError as error:
                status = 1
                self._set("disconnected", f"it cannot be started ({error.strerror})")
            self._set(
                "failed" if status == EXIT_FOR_GOOD else "disconnected",
                self.error or f"it has ended with status {status}",
            )
            has_lasted = time.monotonic() - began > _PAUSE_SECONDS_MAX
            pause = _PAUSE_SECONDS_MIN if has_lasted else pause
            if self.state != "failed":
                await asyncio.sleep(pause)
                pause, self.restarts = min(2 * pause, _PAUSE_SECONDS_MAX), self.restarts + 1

    async def _run_once(self) -> int:
        # Its stderr is dropped, since a library's traceback may quote a token or a message.
        # With a session of its own, Ctrl-C reaches only the gateway, which then stops it in order.
        command = sys.executable, "-P", "-m", "openclaw.bridges"
        self._process = process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
        )
        assert process.stdin and process.stdout
        process.stdin.write(msgspec.json.encode(self._start) + b"\n")
        async for line in process.stdout:
            with suppress(msgspec.DecodeError):
                self._note(msgspec.json.decode(line, type=BridgeReport))
        return await process.wait()

    def _note(self, report: BridgeReport) -> None:
        text = report.text
        for secret in (*self.spec.tokens, self._start.token, self.spec.proxy):
            text = text.replace(secret, "[secret]") if secret else text
        if report.kind == "connected":
            if self.state != "connected":
                _log.info("%s is connected as %s", self._name, text)
            self.bot = text
            self._set("connected")
        elif report.kind == "warning":
            _log.warning("%s: %s", self._name, text)
        elif report.kind != "probed":
            self._set("disconnected", text)
        elif self._probed and not self._probed.done():
            self._probed.set_result(text)

    async def probe(self) -> str:
        """Have the network check the token now. Return the problem, or "" if there is none."""
        process = self._process
        if not (process and process.stdin) or process.returncode is not None:
            return self.error or "it is not running"
        if self._probed is None or self._probed.done():
            self._probed = asyncio.get_running_loop().create_future()
            process.stdin.write(PROBE)
        done, _ = await asyncio.wait([probed := self._probed], timeout=_PROBE_SECONDS)
        if not done:
            probed.set_result("the network does not answer")
        return probed.result()

    async def stop(self) -> None:
        """The end of its stdin tells a bridge to finish what it is sending, and to exit."""
        self._task.cancel()
        await asyncio.wait([self._task])
        if (process := self._process) and process.stdin and process.returncode is None:
            process.stdin.close()
            try:
                await asyncio.wait_for(process.wait(), _STOP_SECONDS)
            except TimeoutError:
                process.kill()
                await process.wait()


class Bridges:
    def __init__(self, stores: Callable[[], list[StoreWriter]]) -> None:
        """`stores` gives the default agent's first."""
        self.gateway = "", ""  # its address and a credential, once it listens
        self.processes: dict[tuple[str, str], BridgeProcess] = {}
        self._stores = stores
        self._followed: Config | None = None

    async def follow(self, config: Config, *, is_wanted: bool) -> None:
        """Start and stop bridges to match a config. One whose settings are the same goes on."""
        if (followed := config if is_wanted else None) is self._followed:
            return
        self._followed = followed
        specs = {(spec.channel, spec.account): spec for spec in wanted_bridges(config) if is_wanted}
        # A new config is also the way to try a failed bridge again.
        running = self.processes.items()
        await self._stop([n for n, p in running if p.spec != specs.get(n) or p.state == "failed"])
        for name, spec in specs.items():
            if name not in self.processes:
                path = f"{config.paths.state}/bridges/{spec.channel}-{spec.account}.json"
                start = BridgeStart(spec, *self.gateway, path)
                if not spec.problem:
                    with suppress(OpenClawError):  # A bridge can start without this.
                        await add_history(start, self._stores())
                self.processes[name] = BridgeProcess(start)

    async def _stop(self, names: list[tuple[str, str]]) -> None:
        await asyncio.gather(*(self.processes[name].stop() for name in names))
        for name in names:
            self.processes.pop(name, None)

    async def close(self) -> None:
        await self._stop(list(self.processes))
