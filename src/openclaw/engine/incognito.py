"""The desk of an agent's incognito sessions: the same store, in memory."""

import asyncio
from collections.abc import Callable

from openclaw.engine.writer import StoreWriter, T
from openclaw.store.contract import Store
from openclaw.store.packs.pack_store import PackStore
from openclaw.store.sqlite.store import memory_store


class IncognitoWriter(StoreWriter):
    is_incognito = True

    def reader(self) -> Store | None:
        return self._shelf.store if self._shelf else None

    def read_in_thread(self, job: Callable[[Store], T], seconds: float = 0) -> "asyncio.Future[T]":
        """There is only the one connection."""
        assert self._shelf
        done: asyncio.Future[T] = self._loop.create_future()
        done.set_result(job(self._shelf.store))
        return done

    def _open_writer(self) -> PackStore:
        return PackStore(self._resources.enter_context(memory_store()), self.location)

    def _commit(self, store: Store, then: Callable[[Exception | None], None]) -> None:
        # At once, because reads share the one connection and there is no disk to wait for.
        try:
            store.commit()
        except Exception as error:
            then(error)
        else:
            then(None)
