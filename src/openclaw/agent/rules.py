"""All that follows from the config, made once for each version of it."""

from functools import lru_cache, partial

from openclaw.config.settings import Settings
from openclaw.sessions.admission import Admission
from openclaw.sessions.commands import CommandParser
from openclaw.sessions.freshness import policy_for
from openclaw.sessions.models import Models
from openclaw.sessions.routing import Router


class Rules:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.models = Models(settings)
        self.router = Router(settings)
        self.admission = Admission(settings)
        self.commands = CommandParser(settings, self.models)
        self.reset_policy = lru_cache(256)(partial(policy_for, settings.session))
