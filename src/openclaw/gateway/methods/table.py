"""All methods. Importing a module registers those that it holds."""

from openclaw.gateway.methods import (  # noqa: F401
    agent,
    bridge,
    channels,
    chat,
    cron,
    dashboard,
    maintenance,
    pairing,
    people,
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
