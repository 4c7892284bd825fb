"""All methods. Importing a module registers those that it holds."""

from openclaw.gateway.methods import (  # noqa: F401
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
    usage,
    writing,
)
from openclaw.gateway.methods.call import METHODS

__all__ = ["METHODS"]
