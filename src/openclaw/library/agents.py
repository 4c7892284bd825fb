"""A `Session` for the OpenAI Agents SDK."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

try:
    from agents.items import TResponseInputItem
    from agents.memory import (
        SessionSettings,
        await_session_mutation,
        coerce_session_settings,
        resolve_session_limit,
    )
except ImportError as error:
    raise ImportError(
        "openclaw.library.agents needs the OpenAI Agents SDK 0.30 or later: install openclaw with "
        "its extra `agents`, as in pip install '.[agents]'"
    ) from error

from openclaw.engine import commands
from openclaw.engine.batch import WriteBatch
from openclaw.errors import InvalidInputError
from openclaw.library.checking import check_text
from openclaw.library.recent import newest_messages
from openclaw.library.sdk_items import Item, encode_items, item_of
from openclaw.library.sessions import Sessions
from openclaw.library.types import Address
from openclaw.store.types import Head

T = TypeVar("T")

# Reading this many items blocks the event loop about as long as a round trip to a thread takes.
_ITEMS_ON_THE_LOOP_MAX = 200


class OpenClawSession:
    """Keeps an agent's conversation in an openclaw store.

        await Runner.run(agent, "Hello", session=OpenClawSession("customer-7", sessions))

    A `str` is any id of yours, and has a key of its own under `sdk:`. An `Address` names any
    session. The reset policy does not apply: it would take the history away in mid-run.
    """

    def __init__(
        self,
        session_id: str | Address,
        sessions: Sessions,
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        if not isinstance(sessions, Sessions):
            raise InvalidInputError("sessions must be what openclaw.open gives")
        if isinstance(session_id, Address):
            self.session_id, self.address = session_id.key, session_id
        else:
            self.session_id, self.address = session_id, sessions.address(_key_of(session_id))
        settings = coerce_session_settings(session_settings or {})
        self.session_settings: SessionSettings | None = settings
        self._store = sessions._store(self.address.agent_id)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The newest items, oldest first; none for a limit below 1."""
        limit, key = resolve_session_limit(limit, self.session_settings), self.address.key
        items = self._store.try_read(key, partial(_items_if_few, limit))
        if items is None:
            items = await asyncio.to_thread(self._store.read, key, partial(_newest_items, limit))
        return cast("list[TResponseInputItem]", items)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Add all the items or none. They are on disk when this returns."""
        if encoded := encode_items(list(items)):
            key = self.address.key
            await self._write(lambda b: commands.append(b, key, encoded, is_interaction=True))

    async def pop_item(self) -> TResponseInputItem | None:
        """The item leaves the conversation, and stays in the transcript as an abandoned branch."""
        item = await self._write(partial(commands.pop, key=self.address.key, convert=item_of))
        return cast("TResponseInputItem | None", item)

    async def clear_session(self) -> None:
        """A reset: the items stay as an earlier generation."""
        await self._write(partial(commands.clear, key=self.address.key))

    async def _write(self, job: Callable[[WriteBatch], T]) -> T:
        return await await_session_mutation(self._store.write_in_thread(job))


def _key_of(session_id: str) -> str:
    """Escape the id: keys ignore case and give colons a meaning, yet no two ids may share a key."""
    check_text("session_id", session_id)
    data = session_id.encode(errors="surrogatepass")
    return "sdk:" + re.sub(rb"[^a-z0-9_.@-]", lambda odd: b"%%%02x" % odd[0][0], data).decode()


def _items_if_few(limit: int | None, head: Head) -> list[Item] | None:
    is_few = min(head.messages, head.messages if limit is None else limit) <= _ITEMS_ON_THE_LOOP_MAX
    return _newest_items(limit, head) if is_few else None


def _newest_items(limit: int | None, head: Head | None) -> list[Item]:
    if head is None or (limit is not None and limit < 1):
        return []
    window = limit and min(limit, head.events.count())
    while True:
        messages = newest_messages(head.events, window)
        items = [item for item in map(item_of, messages) if item is not None]
        if not (limit and window):
            return items
        if len(items) >= limit or len(messages) < window:
            return items[-limit:]
        window *= 2  # Some messages do not convert to items.
