"""Slash commands: what a message asks for."""

import re

from msgspec import Struct

from _fastcore.keys import fold, trim
from openclaw.config.settings import Settings
from openclaw.sessions.models import Models

_DEFAULT_TRIGGERS = ("/new", "/reset")
_COMMAND_CHARS_MAX = 2000
_STOP_CHARS_MAX = 100
_NAMES = (
    "status",
    "context",
    "compact",
    "stop",
    "export-trajectory",
    "model",
    "think",
    "usage",
    "activation",
    "help",
    "whoami",
)
_OTHER_NAMES = {
    "trajectory": "export-trajectory",
    "export_trajectory": "export-trajectory",
    "models": "model",
    "thinking": "think",
    "t": "think",
    "commands": "help",
    "id": "whoami",
}
_NAMED = re.compile(rf"/({'|'.join([*_NAMES, *_OTHER_NAMES])})(?:[\s:](.*))?", re.I | re.DOTALL)
# Telegram's clients add the bot's name to a command that is chosen from the menu in a group.
_ADDRESSED = re.compile(r"(\s*/[\w-]+)@\w+(?=\s|\Z)")
_STOP_WORDS = frozenset(
    "stop abort esc exit halt interrupt stopp arrête detente pare стоп 停止 やめて रुको توقف".split()  # noqa: SIM905
)


class ResetCommand(Struct, frozen=True):
    trigger: str
    model: tuple[str, str] | None
    first_message: str


class DockCommand(Struct, frozen=True):
    channel: str


class SendCommand(Struct, frozen=True):
    setting: str


class NamedCommand(Struct, frozen=True):
    name: str  # one of _NAMES
    argument: str = ""
    is_bare: bool = False  # a word without the slash, which is a command only during a turn


Command = ResetCommand | DockCommand | SendCommand | NamedCommand


class CommandParser:
    def __init__(self, settings: Settings, models: Models) -> None:
        self._models = models
        configured = list(filter(None, map(fold, settings.session.reset_triggers)))
        triggers = "|".join(map(re.escape, configured or _DEFAULT_TRIGGERS))
        self._trigger = re.compile(rf"\s*({triggers})(?:\s|\Z)", re.IGNORECASE)

    def parse(self, text: str) -> Command | None:
        if "@" in text and (found := _ADDRESSED.match(text)):
            text = found[1] + text[found.end() :]
        if found := self._trigger.match(text):
            return ResetCommand(found[1].lower(), *self._model_and_rest(trim(text[found.end() :])))
        if len(text) > _COMMAND_CHARS_MAX:
            return None
        if "/" not in text:
            is_stop_word = (
                len(text) < _STOP_CHARS_MAX and fold(text).rstrip(".!?。！") in _STOP_WORDS
            )
            return NamedCommand("stop", is_bare=True) if is_stop_word else None
        if found := _NAMED.fullmatch(trim(text)):
            name, argument = found[1].lower(), trim(found[2] or "")
            return NamedCommand(_OTHER_NAMES.get(name, name), "" if name == "models" else argument)
        if found := re.fullmatch(r"/dock[-_]([\w-]+)", fold(text)):
            return DockCommand(found[1])
        if found := re.fullmatch(r"/send(?:\s+(\S+))?", fold(text)):
            return SendCommand(found[1] or "")
        return None

    def _model_and_rest(self, text: str) -> tuple[tuple[str, str] | None, str]:
        first, second, rest = [*text.split(None, 2), "", "", ""][:3]
        if second and (model := self._models.find(f"{first}/{second}")):
            return model, rest
        # The first word of a sentence may happen to be a provider's name, as in "local news".
        model = self._models.find(first) or self._models.guess(first, by_provider=not second)
        return (model, trim(text[len(first) :])) if model else (None, text)
