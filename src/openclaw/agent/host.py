"""The gateway, as runs, tools and cron jobs need it."""

from typing import Protocol

from openclaw.agent.run import Run
from openclaw.engine.rules import Rules
from openclaw.engine.writer import StoreWriter


class Host(Protocol):
    rules: Rules
    stores: list[StoreWriter]
    incognito: dict[str, StoreWriter]

    def writer(self, agent_id: str) -> StoreWriter: ...
    def locate(self, typed: str, agent_id: str | None) -> tuple[StoreWriter, str, str]: ...
    def run_of(self, key: str, run_id: str) -> Run | None: ...
    async def export(self, run: Run, workspace: str) -> str: ...
    async def discard(self, writer: StoreWriter, key: str) -> None: ...
