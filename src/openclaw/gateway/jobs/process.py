"""Long jobs run in a process of their own, so that they never hold the gateway's GIL.

The job process leases a store's writer for each transaction, so the gateway can commit requests
between any two of them. Messages are lines of JSON on the job process's stdin and stdout.
"""

import asyncio
import logging
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any

import msgspec

from openclaw import limits
from openclaw.client.protocol import ProtocolError, shutting_down, unavailable
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.engine.writer import StoreWriter
from openclaw.gateway.jobs import process_main

_log = logging.getLogger("openclaw.gateway")
_IDLE_SECONDS = 30
_MESSAGE = msgspec.json.Decoder(process_main.ProcessMessage)


class JobProcess:
    def __init__(
        self, config: Callable[[], Config], writer_at: Callable[[Location], StoreWriter]
    ) -> None:
        self._config, self._writer_at = config, writer_at
        self.steps: process_main.Steps | None = None  # the current job's progress, if it has any
        self.job: process_main.ProcessJob | None = None
        self.is_closed = False
        self._process: Process | None = None
        self._one_at_a_time = asyncio.Lock()
        self._idle_timer: asyncio.TimerHandle | None = None

    async def perform(self, job: process_main.ProcessJob) -> Any:
        """Run the job, and return its result as plain data."""
        async with self._one_at_a_time:
            if self.is_closed:
                raise shutting_down()
            if self._idle_timer:
                self._idle_timer.cancel()
            self.job = job
            try:
                return await self._exchange(job)
            except ProtocolError:
                raise
            except BaseException:
                await self.stop()
                raise
            finally:
                self.job = self.steps = None
                self._idle_timer = asyncio.get_running_loop().call_later(
                    _IDLE_SECONDS, self._end_idle_process
                )

    async def _exchange(self, job: process_main.ProcessJob) -> Any:
        process = await self._started()
        assert process.stdin and process.stdout
        process.stdin.write(msgspec.json.encode([self._config().data, job]) + b"\n")
        async with AsyncExitStack() as lease:
            async for line in process.stdout:
                message = _MESSAGE.decode(line)
                if isinstance(message, process_main.LeaseWanted):
                    await lease.enter_async_context(self._writer_at(message.location).lease())
                    process.stdin.write(b"\n")
                elif isinstance(message, process_main.LeaseReturned):
                    await lease.aclose()
                elif isinstance(message, process_main.JobWarning):
                    _log.warning("%s", message.text)
                elif isinstance(message, process_main.Steps):
                    self.steps = message
                elif isinstance(message, process_main.Failed):
                    raise ProtocolError(message.failure)
                else:
                    return message.result
        await self.stop()
        raise unavailable("the maintenance process ended early; nothing is lost")

    async def _started(self) -> Process:
        if self._process is None or self._process.returncode is not None:
            # With -P, nothing is imported from the working directory.
            command = sys.executable, "-P", "-m", process_main.__name__
            paths = msgspec.json.encode(self._config().paths).decode()
            self._process = await asyncio.create_subprocess_exec(
                *command, paths, stdin=PIPE, stdout=PIPE, limit=limits.FRAME_BYTES_MAX
            )
        return self._process

    def _end_idle_process(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()
        self._process = None

    async def close(self) -> None:
        self.is_closed = True
        await self.stop()

    async def stop(self) -> None:
        """Every job is safe to kill at any moment."""
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
