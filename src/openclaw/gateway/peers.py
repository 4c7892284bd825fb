"""What a gateway tells the other gateways on its store."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from openclaw.engine.notifications import Notification


class SessionsChanged(Struct, tag="Announced"):
    """A `sessions.changed` event that does not come from a commit of a `StoreWriter`."""

    key: str | None
    reason: str
    fields: dict[str, Any]


class CronJobChanged(Struct, tag="Rescheduled"):
    job_id: str


PeerMessage = Notification | SessionsChanged | CronJobChanged


class Peers:
    """The default for a gateway that is alone on its store. `Cluster` has real peers."""

    is_leader = True  # Only the leader starts cron jobs and heartbeats.

    def publish(self, agent_id: str, messages: Iterable[PeerMessage]) -> None:
        pass

    async def close(self) -> None:
        pass
