"""Reads of the search index in a running gateway, which block no other request."""

import asyncio
from collections.abc import Callable

from openclaw import limits
from openclaw.engine.writer import StoreWriter, result_of
from openclaw.store.contract import Store
from openclaw.store.opening import T
from openclaw.store.search.searching import SearchRequest, SearchResults, search


def start_indexed_read(
    writer: StoreWriter, job: Callable[[Store], T], seconds: float = limits.READ_SECONDS_MAX
) -> "T | asyncio.Future[T]":
    """The store must exist. If the index is too far behind, it gets a moment to catch up."""
    first = writer.read(job, seconds)
    if not (isinstance(first, asyncio.Future) or first.indexing):
        return first

    async def later() -> T:
        found = await result_of(first)
        if found.indexing and await writer.wait_for_index():
            return await result_of(writer.read(job, seconds))
        return found

    return asyncio.ensure_future(later())


def start_search(
    writer: StoreWriter, request: SearchRequest
) -> "SearchResults | asyncio.Future[SearchResults]":
    if not writer.has_store():
        return SearchResults([])
    return start_indexed_read(writer, lambda store: search(store, request))
