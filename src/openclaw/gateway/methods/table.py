"""All methods. Importing a module registers those that it holds."""

from openclaw.gateway.methods import (
    agent,
    bridge,
    chat,
    cron,
    dashboard,
    maintenance,
    reading,
    search,
    storage,
    system,
    transcripts,
    writing,
)
from openclaw.gateway.methods.call import METHODS, Call

__all__ = [
    "METHODS",
    "Call",
    "agent",
    "bridge",
    "chat",
    "cron",
    "dashboard",
    "maintenance",
    "reading",
    "search",
    "storage",
    "system",
    "transcripts",
    "writing",
]
