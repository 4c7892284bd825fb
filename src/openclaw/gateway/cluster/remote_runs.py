"""A run that another gateway has, for a request that repeats the one which began it."""

import asyncio

from openclaw.engine.run_requests import Ending, decode_ending, decode_ticket
from openclaw.engine.writer import Desk
from openclaw.sessions.entry import parse_entry
from openclaw.store.contract import Store

_LOOK_SECONDS = 0.2


def unfinished(store: Store, key: str) -> set[str]:
    """The ids of a session's running turn, and of those that wait."""
    with store.snapshot():
        row = store.get(key)
        active = parse_entry(row.entry).active_run if row else None
        tickets = (decode_ticket(body) for _, body in store.mail.inbox(key))
        waiting = {ticket.run_id for ticket in tickets if ticket.kind != "note"}
    return waiting | {active.id} if active else waiting


def is_unfinished(desk: Desk, key: str, run_id: str) -> bool:
    store = desk.reader() if desk.home else None
    return bool(store and run_id in unfinished(store, key))


async def ending_of(desk: Desk, key: str, run_id: str, receipt: bytes) -> Ending:
    while is_unfinished(desk, key, run_id):
        await asyncio.sleep(_LOOK_SECONDS)
    store = desk.reader()
    stored = store.mail.receipt(receipt) if store else None
    return decode_ending(stored) if stored else Ending(status="aborted")
