"""Searches in a running gateway: they see what was just said, and hold up nobody."""

import asyncio
from contextlib import suppress
from functools import partial

from openclaw import limits
from openclaw.engine.writer import Desk, result_of
from openclaw.errors import StoreError
from openclaw.store.search import indexing
from openclaw.store.search.searching import Found, Search, search

_STEPS_MAX = 4


async def index_a_little(desk: Desk) -> bool:
    """Whether that was enough."""
    store = desk.reader()
    for _ in range(_STEPS_MAX):
        if store is None or not store.search.is_behind():
            return True
        if desk.location.url:  # there the index has transactions of its own
            await desk.read_aside(indexing.small_step)
        else:
            await desk.write(lambda work: indexing.small_step(work.store))
    return store is None or not store.search.is_behind()


def look(
    desk: Desk, asked: Search, seconds: float = limits.READ_SECONDS_MAX
) -> "Found | asyncio.Future[Found]":
    store = desk.reader()
    if store is None:
        return Found([])
    if desk.is_being_indexed or not store.search.is_behind():
        return desk.read(partial(search, asked=asked), seconds)
    return asyncio.ensure_future(_after_indexing(desk, asked, seconds))


async def find(desk: Desk, asked: Search, seconds: float = limits.READ_SECONDS_MAX) -> Found:
    return await result_of(look(desk, asked, seconds))


async def _after_indexing(desk: Desk, asked: Search, seconds: float) -> Found:
    with suppress(StoreError):  # a full disk is no reason not to search
        await index_a_little(desk)
    return await result_of(desk.read(partial(search, asked=asked), seconds))
