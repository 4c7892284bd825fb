"""Long jobs run in a process of their own, so that they never hold the gateway's GIL.

The helper asks for a store's desk before each transaction and hands it back after, so requests
get a commit between any two of its slices. Messages are lines of JSON on its stdin and stdout.
"""

import asyncio
import logging
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any

import msgspec

from openclaw import limits
from openclaw.client.protocol import ProtocolError, shutting_down, unavailable
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.engine.writer import Desk
from openclaw.gateway.jobs.process_main import Failed, Job, Note, Said, Steps, TurnOver, TurnWanted

_log = logging.getLogger("openclaw.gateway")
_IDLE_SECONDS = 30
_SAID = msgspec.json.Decoder(Said)


class Helper:
    def __init__(self, config: Callable[[], Config], desk_at: Callable[[Location], Desk]) -> None:
        self._config, self._desk_at = config, desk_at
        self.steps: Steps | None = None  # of the job at hand, if it counts them
        self._is_closed = False
        self._process: asyncio.subprocess.Process | None = None
        self._one_at_a_time = asyncio.Lock()
        self._dismissal: asyncio.TimerHandle | None = None

    async def perform(self, operation: Job) -> Any:
        """Gives the result as plain data."""
        async with self._one_at_a_time:
            if self._is_closed:
                raise shutting_down()
            if self._dismissal:
                self._dismissal.cancel()
            try:
                return await self._converse(operation)
            except ProtocolError:
                raise
            except BaseException:
                await self.stop()
                raise
            finally:
                self.steps = None
                self._dismissal = asyncio.get_running_loop().call_later(
                    _IDLE_SECONDS, self._dismiss
                )

    async def _converse(self, operation: Job) -> Any:
        process = await self._started()
        assert process.stdin and process.stdout
        process.stdin.write(msgspec.json.encode([self._config().data, operation]) + b"\n")
        async with AsyncExitStack() as turn:
            async for line in process.stdout:
                said = _SAID.decode(line)
                if isinstance(said, TurnWanted):
                    await turn.enter_async_context(self._desk_at(said.location).lent())
                    process.stdin.write(b"\n")
                elif isinstance(said, TurnOver):
                    await turn.aclose()
                elif isinstance(said, Note):
                    _log.warning("%s", said.text)
                elif isinstance(said, Steps):
                    self.steps = said
                elif isinstance(said, Failed):
                    raise ProtocolError(said.failure)
                else:
                    return said.result
        await self.stop()
        raise unavailable("the maintenance process ended early; nothing is lost")

    async def _started(self) -> asyncio.subprocess.Process:
        if self._process is None or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                sys.executable,
                "-P",  # the working directory is no place to import from
                "-m",
                "openclaw.gateway.jobs.process_main",
                msgspec.json.encode(self._config().paths).decode(),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=limits.FRAME_BYTES_MAX,
            )
        return self._process

    def _dismiss(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()
        self._process = None

    async def close(self) -> None:
        self._is_closed = True
        await self.stop()

    async def stop(self) -> None:
        """Every job is safe to kill at any moment."""
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
