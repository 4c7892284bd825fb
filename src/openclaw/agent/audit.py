"""The one trace that an incognito session leaves: that it was used, under a keyed hash."""

import asyncio
import hmac
import logging
import os

import msgspec

from openclaw import clock, files

_log = logging.getLogger("openclaw.agent")


class Audit:
    def __init__(self, state: str) -> None:
        self._directory = f"{state}/audit"
        self._lock = asyncio.Lock()

    async def record(self, event: str, key: str, status: str) -> None:
        try:
            async with self._lock:
                await asyncio.to_thread(self._write, event, key, status)
        except OSError as error:
            _log.error("the audit record cannot be written: %s", error)

    def _write(self, event: str, key: str, status: str) -> None:
        secret_path = f"{self._directory}/hmac.key"
        if not files.size_of(secret_path):
            with files.publish(secret_path) as file:
                file.write(os.urandom(32))
        with open(secret_path, "rb") as file:
            session = hmac.digest(file.read(), key.encode(), "sha256").hex()
        record = {"ts": clock.now_ms(), "event": event, "status": status, "sessionHmac": session}
        with open(f"{self._directory}/audit.jsonl", "ab", opener=files.private) as file:
            file.write(msgspec.json.encode(record) + b"\n")
