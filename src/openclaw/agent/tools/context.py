"""What a tool is, and what it knows of the turn that calls it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from _fastcore import flags
from _fastcore.keys import classify, fold, split
from openclaw import limits
from openclaw.agent.host import Host
from openclaw.agent.run import Run
from openclaw.engine.rules import Rules
from openclaw.engine.writer import StoreWriter, reading_from, result_of
from openclaw.errors import InvalidInputError, NotAllowedError, NotFoundError, StoreError
from openclaw.sessions.entry import Entry, Row
from openclaw.sessions.keys import stored_key
from openclaw.sessions.visibility import ToolViewer, may_see
from openclaw.store.contract import Store

T = TypeVar("T")
Result = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Awaitable[Result]])


class Target(Struct):
    writer: StoreWriter
    key: str
    agent_id: str


class ToolContext(Struct):
    host: Host
    rules: Rules
    run: Run
    entry: Entry
    viewer: ToolViewer
    result_bytes_max: int

    @property
    def own(self) -> Target:
        return Target(self.run.writer, self.run.key, self.viewer.agent_id)

    @property
    def write_viewer(self) -> ToolViewer:
        """The viewer for a tool that changes a session. It sees no groups, which are read-only."""
        return replace(self.viewer, reads_groups=False)

    def writers(self) -> list[StoreWriter]:
        """Those of all agents with a readable store, since a child may belong to any agent."""
        found = []
        for writer in self.host.stores:
            with suppress(StoreError):
                found += [writer] if writer.has_store() else []
        return found

    def stores(self) -> list[tuple[StoreWriter, Store]]:
        """For a job of `read`."""
        return [(writer, store) for writer in self.writers() if (store := writer.reader())]

    async def read(self, job: Callable[[], T]) -> T:
        """Call a job that reads the agents' stores."""
        return await result_of(reading_from(self.host.stores, job))

    def sees(self, row: Row, writer: StoreWriter, viewer: ToolViewer | None = None) -> bool:
        agent = self.viewer.agent_id if writer is self.run.writer else writer.agent_id
        return may_see(viewer or self.viewer, row, agent)

    async def target(self, typed: str, viewer: ToolViewer | None = None) -> Target:
        """Find a session by key or id. A hidden session and an absent one raise the same error."""
        return await self.read(lambda: self._find(typed, viewer))

    def _find(self, typed: str, viewer: ToolViewer | None) -> Target:
        typed = self.run.key if fold(typed) in ("", "current") else typed
        key = stored_key(self.rules.settings, typed, self.viewer.agent_id)
        absent = Row(0, key, 0, classify(key), b"{}")
        writer = self._writer_for(absent)
        if writer:
            with writer.reading(key) as head:
                if head and self.sees(head, writer, viewer):
                    return Target(writer, key, split(key)[0] or self.viewer.agent_id)
        for other, store in self.stores():
            with store.snapshot():
                for row in filter(None, map(store.get, store.keys_using(typed))):
                    if self.sees(row, other, viewer):
                        return Target(other, row.key, split(row.key)[0] or other.agent_id)
        if writer and self.sees(absent, writer, viewer):
            raise NotFoundError("there is no such session")
        raise NotAllowedError("no such session is within reach (tools.sessions.visibility)")

    def _writer_for(self, row: Row) -> StoreWriter | None:
        try:
            writer = self.host.writer(split(row.key)[0] or self.viewer.agent_id)
        except InvalidInputError:
            return None
        return None if row.flags & flags.INCOGNITO else writer

    def fitting(self, items: list[Any], bytes_max: int = limits.TOOL_RESULT_BYTES_MAX) -> list[Any]:
        """The leading items that fit into a tool result."""
        room = min(bytes_max, self.result_bytes_max) - limits.KIB
        for count, item in enumerate(items):
            if (room := room - len(msgspec.json.encode(item)) - 1) < 0:
                return items[:count]
        return items


class Arguments(Struct, rename="camel", kw_only=True):
    """A subclass's docstring is what the model is told of its tool."""


class Tool(Struct, frozen=True):
    arguments: type[Arguments]
    run: Callable[[ToolContext, Any], Awaitable[Result]]


TOOLS: dict[str, Tool] = {}


def tool(run: Function) -> Function:
    TOOLS[run.__name__] = Tool(get_type_hints(run)["args"], run)
    return run
