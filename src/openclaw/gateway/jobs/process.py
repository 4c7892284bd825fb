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
from openclaw.engine.writer import StoreWriter
from openclaw.gateway.jobs.process_main import (
    Failed,
    JobWarning,
    LeaseReturned,
    LeaseWanted,
    ProcessJob,
    ProcessMessage,
    Steps,
)

_log = logging.getLogger("openclaw.gateway")
_IDLE_SECONDS = 30
_MESSAGE = msgspec.json.Decoder(ProcessMessage)


class JobProcess:
    def __init__(
        self, config: Callable[[], Config], writer_at: Callable[[Location], StoreWriter]
    ) -> None:
        self._config, self._writer_at = config, writer_at
        self.steps: Steps | None = None  # of the job at hand, if it counts them
        self._is_closed = False
        self._process: asyncio.subprocess.Process | None = None
        self._one_at_a_time = asyncio.Lock()
        self._idle_timer: asyncio.TimerHandle | None = None

    async def perform(self, job: ProcessJob) -> Any:
        """Gives the result as plain data."""
        async with self._one_at_a_time:
            if self._is_closed:
                raise shutting_down()
            if self._idle_timer:
                self._idle_timer.cancel()
            try:
                return await self._exchange(job)
            except ProtocolError:
                raise
            except BaseException:
                await self.stop()
                raise
            finally:
                self.steps = None
                self._idle_timer = asyncio.get_running_loop().call_later(
                    _IDLE_SECONDS, self._end_idle_process
                )

    async def _exchange(self, job: ProcessJob) -> Any:
        process = await self._started()
        assert process.stdin and process.stdout
        process.stdin.write(msgspec.json.encode([self._config().data, job]) + b"\n")
        async with AsyncExitStack() as lease:
            async for line in process.stdout:
                message = _MESSAGE.decode(line)
                if isinstance(message, LeaseWanted):
                    await lease.enter_async_context(self._writer_at(message.location).lease())
                    process.stdin.write(b"\n")
                elif isinstance(message, LeaseReturned):
                    await lease.aclose()
                elif isinstance(message, JobWarning):
                    _log.warning("%s", message.text)
                elif isinstance(message, Steps):
                    self.steps = message
                elif isinstance(message, Failed):
                    raise ProtocolError(message.failure)
                else:
                    return message.result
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

    def _end_idle_process(self) -> None:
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
