"""Searches in a running gateway, which find the newest messages and block no other request."""

import asyncio
from contextlib import suppress
from functools import partial

from openclaw import limits
from openclaw.engine.writer import StoreWriter, result_of
from openclaw.errors import StoreError
from openclaw.store.search import indexing
from openclaw.store.search.searching import SearchRequest, SearchResults, search

_STEPS_MAX = 4


async def index_small_backlog(writer: StoreWriter) -> bool:
    """Index a few small steps, and return whether the index has caught up."""
    store = writer.reader()
    await writer.fold(_STEPS_MAX)
    for _ in range(_STEPS_MAX):
        if store is None or not store.search.has_due():
            break
        if store.search.has_own_transactions:
            await writer.read_in_thread(indexing.small_step)
        else:
            await writer.write(lambda batch: indexing.small_step(batch.store))
    return store is None or not store.search.is_behind()


def start_search(
    writer: StoreWriter, request: SearchRequest, seconds: float = limits.READ_SECONDS_MAX
) -> "SearchResults | asyncio.Future[SearchResults]":
    store = writer.reader()
    if store is None:
        return SearchResults([])
    read = partial(writer.read, lambda store: search(store, request), seconds)
    if writer.is_being_indexed or not store.search.is_behind():
        return read()

    async def after_indexing() -> SearchResults:
        with suppress(StoreError):  # A search still works when a full disk stops the indexing.
            await index_small_backlog(writer)
        return await result_of(read())

    return asyncio.ensure_future(after_indexing())
