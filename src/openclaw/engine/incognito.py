"""The writer of an agent's incognito sessions, whose store is in memory."""

import asyncio
from collections.abc import Callable

from openclaw.engine.writer import StoreWriter, T
from openclaw.store.contract import Store
from openclaw.store.sqlite.store import memory_store
from openclaw.worker import Then


class IncognitoWriter(StoreWriter):
    is_incognito = True

    def reader(self) -> Store | None:
        return self._store

    def read_in_thread(self, job: Callable[[Store], T], seconds: float = 0) -> "asyncio.Future[T]":
        """Run the job at once, since a store in memory has no second connection for a thread."""
        assert self._store
        done: asyncio.Future[T] = self._loop.create_future()
        done.set_result(job(self._store))
        return done

    def _open_store(self) -> Store:
        store = self._resources.enter_context(memory_store(self.location))
        store.register_gateway(self.gateway_id)
        return store

    def _commit(self, store: Store, then: Then) -> None:
        # No thread is used, because reads share the connection and there is no disk to wait for.
        try:
            store.commit()
        except Exception as error:
            then(None, error)
        else:
            then(None, None)
