"""What the stores know of where a bridge should begin, after Node or another gateway has run it."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import msgspec

from openclaw import clock, limits
from openclaw.client.bridging import BridgeStart, KnownChat
from openclaw.config import ids
from openclaw.config.bridges import BridgeSpec
from openclaw.engine.writer import StoreWriter, read_each, result_of
from openclaw.migrate.node_extras import TELEGRAM_OFFSETS
from openclaw.sessions.entry import parse_entry
from openclaw.sessions.targets import plain_route
from openclaw.store.contract import Store
from openclaw.store.types import Query


async def add_history(start: BridgeStart, writers: Sequence[StoreWriter]) -> None:
    """The first of `writers` is the default agent's."""
    spec = start.spec
    if spec.channel == "telegram":
        offsets = await writers[0].look_up(lambda store: store.state(TELEGRAM_OFFSETS))
        start.imported = msgspec.json.decode(offsets or b"{}").get(spec.account, {})
    elif not os.path.exists(start.progress_path):

        def read(_: StoreWriter, store: Store) -> list[KnownChat]:
            return list(islice(_recent_chats(store, spec), limits.CATCH_UP_CHATS_MAX))

        stores = [each for each in writers if each.has_store()]
        found = await result_of(read_each(stores, read))
        # Of two sessions in one chat, the one that was written last has seen more.
        latest = {(c.to, c.thread): c for c in sorted(chain(*found), key=lambda each: each.at)}
        start.known_chats = list(latest.values())[-limits.CATCH_UP_CHATS_MAX :]
        if start.known_chats:
            # Any session counts, since the main session may have been written from this channel.
            start.served_until = max(await result_of(read_each(stores, _last_write)))


def _last_write(_: StoreWriter, store: Store) -> int:
    return next((row.updated_at for row in store.rows(Query(), limit=1)), 0)


def _recent_chats(store: Store, spec: BridgeSpec) -> Iterator[KnownChat]:
    since = clock.now_ms() - limits.CATCH_UP_DAYS * clock.DAY_MS
    for row in store.rows(Query(since, text=spec.channel)):
        route = (last := parse_entry(row.entry).last_chat) and plain_route(last, is_dm=True)
        is_own = route and (route.channel, ids.account_id(route.account_id)) == (
            spec.channel,
            spec.account,
        )
        if route and route.to and is_own:
            yield KnownChat(route.to, str(route.thread_id or ""), row.updated_at)
