"""Searches in a running gateway: they see what was just said, and hold up nobody."""

import asyncio
from contextlib import suppress
from functools import partial

from openclaw import limits
from openclaw.engine.writer import StoreWriter, result_of
from openclaw.errors import StoreError
from openclaw.store.search import indexing
from openclaw.store.search.searching import SearchRequest, SearchResults, search

_STEPS_MAX = 4


async def index_a_little(writer: StoreWriter) -> bool:
    """Whether that was enough."""
    store = writer.reader()
    for _ in range(_STEPS_MAX):
        if store is None or not store.search.is_behind():
            return True
        if store.search.has_own_transactions:
            await writer.read_in_thread(indexing.small_step)
        else:
            await writer.write(lambda batch: indexing.small_step(batch.store))
    return store is None or not store.search.is_behind()


def start_search(
    writer: StoreWriter, asked: SearchRequest, seconds: float = limits.READ_SECONDS_MAX
) -> "SearchResults | asyncio.Future[SearchResults]":
    store = writer.reader()
    if store is None:
        return SearchResults([])
    if writer.is_being_indexed or not store.search.is_behind():
        return writer.read(partial(search, asked=asked), seconds)
    return asyncio.ensure_future(_after_indexing(writer, asked, seconds))


async def search_store(
    writer: StoreWriter, asked: SearchRequest, seconds: float = limits.READ_SECONDS_MAX
) -> SearchResults:
    return await result_of(start_search(writer, asked, seconds))


async def _after_indexing(
    writer: StoreWriter, asked: SearchRequest, seconds: float
) -> SearchResults:
    with suppress(StoreError):  # a full disk is no reason not to search
        await index_a_little(writer)
    return await result_of(writer.read(partial(search, asked=asked), seconds))
