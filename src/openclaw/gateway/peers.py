"""What a gateway tells the other gateways on its store."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from openclaw.engine.notifications import Notification


class SessionsChanged(Struct, tag="Announced"):
    """A `sessions.changed` that no commit of a desk stands behind."""

    key: str | None
    reason: str
    fields: dict[str, Any]


class CronJobChanged(Struct, tag="Rescheduled"):
    """A cron job has changed."""

    job_id: str


PeerMessage = Notification | SessionsChanged | CronJobChanged


class Peers:
    """A gateway that has its store to itself has none. `Cluster` is the other case."""

    is_leader = True  # Only the leader starts cron jobs and heartbeats.

    def publish(self, agent_id: str, messages: Iterable[PeerMessage]) -> None:
        pass

    async def close(self) -> None:
        pass
