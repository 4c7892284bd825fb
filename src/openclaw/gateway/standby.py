"""Why a gateway must not start anything by itself: a bridge, a cron job or an interrupted turn."""

import logging
from asyncio import Future
from collections.abc import Callable, Sequence
from contextlib import suppress

from openclaw.config.loading import Config
from openclaw.config.paths import Paths, config_in
from openclaw.engine import origin
from openclaw.engine.batch import WriteBatch
from openclaw.engine.writer import StoreWriter
from openclaw.errors import OpenClawError
from openclaw.migrate.node_state import running_gateway

_log = logging.getLogger("openclaw.gateway")
_TEMPORARY = "it was started for one turn"
_COPIED = (
    "this is a copied or restored state directory, and would answer the original's chats. "
    "Once the original has stopped for good, run `openclaw gateway confirm`"
)


class Standby:
    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self.reason: str | None = None
        self._copies: list[StoreWriter] = []
        self._placed: set[StoreWriter] = set()
        self._node_states: set[str] = set()

    def read_stores(self, writers: Sequence[StoreWriter]) -> None:
        for writer in writers:
            with suppress(OpenClawError, OSError):  # Requests to that agent report the problem.
                if store := writer.reader():
                    self._copies += [writer] if origin.is_copy(store) else []
                    self._placed.update([writer] if origin.has_place(store) else [])
                    self._node_states.add((store.state(origin.NODE_STATE) or b"").decode())
        self._update_reason()

    def record_place(self, writer: StoreWriter) -> None:
        """Call it once a store is in use, so that a later copy can be told from it."""
        if writer in self._placed:
            return

        def forget_if_failed(written: "Future[None]") -> None:
            if written.cancelled() or written.exception():
                self._placed.discard(writer)

        self._placed.add(writer)
        writer.write(_record_first_place).add_done_callback(forget_if_failed)

    async def check(self) -> str | None:
        with suppress(OpenClawError, OSError):
            self._copies = [w for w in self._copies if await w.look_up(origin.is_copy)]
        self._update_reason()
        return self.reason

    def _update_reason(self) -> None:
        before, self.reason = self.reason, self._find_reason()
        if self.reason not in (before, None, _TEMPORARY):
            _log.warning("bridges, cron jobs and heartbeats wait: %s", self.reason)

    def _find_reason(self) -> str | None:
        config = self._config()
        if config.variables.get("OPENCLAW_TEMPORARY_GATEWAY") == "1":
            return _TEMPORARY
        if self._copies or origin.is_restored(config.paths.state):
            return _COPIED
        others = (
            Paths(config.paths.home, each, config_in(each)) for each in self._node_states if each
        )
        for paths in (config.paths, *others):
            if node := running_gateway(paths):
                return f"a Node gateway (process {node.pid}) runs on {paths.state}"
        return None


def _record_first_place(batch: WriteBatch) -> None:
    if not origin.has_place(batch.store):
        origin.record_place(batch.store)
