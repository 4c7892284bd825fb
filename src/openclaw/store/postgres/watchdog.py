"""Ends calls that a server will never answer.

TCP keepalives do not help while a proxy, or the kernel of a hung server, still acknowledges them.
"""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg

_OVERDUE_SECONDS = 3
Connection = psycopg.Connection[Any]
Call = tuple[float, int]  # the start time, and the backend's pid (a pooler misreports libpq's)


class Watchdog:
    def __init__(self, options: dict[str, Any], on_silence: Callable[[], None]) -> None:
        self.calls: dict[Connection, Call] = {}
        self._options, self._on_silence = options, on_silence
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def _watch(self) -> None:
        while True:
            time.sleep(1)
            long_ago = time.monotonic() - _OVERDUE_SECONDS
            if overdue := {c: call for c, call in self.calls.copy().items() if call[0] < long_ago}:
                with suppress(psycopg.Error, OSError):
                    self._end_unless_active(overdue)

    def _end_unless_active(self, overdue: dict[Connection, Call]) -> None:
        query = """SELECT pid FROM pg_stat_activity WHERE state IN ('active', 'disabled')
            OR state IS NULL OR state_change > now() - interval '2 s'"""
        try:
            with psycopg.connect(**self._options) as probe:
                active = {pid for (pid,) in probe.execute(query)}
        except psycopg.errors.ConnectionTimeout:
            self._on_silence()
            active, overdue = set(), self.calls.copy()
        for connection, call in overdue.items():
            if self.calls.get(connection) == call and call[1] not in active:
                with socket.socket(fileno=os.dup(connection.fileno())) as same:
                    same.shutdown(socket.SHUT_RDWR)
