"""Which agent and session a request is for, and `/v1/models`, which lists the agents."""

import re
from collections.abc import Mapping
from typing import Any

from _fastcore import flags
from _fastcore.ids import new_id
from _fastcore.keys import classify
from openclaw.config.settings import Settings
from openclaw.engine.writer import StoreWriter
from openclaw.errors import InvalidInputError
from openclaw.gateway.methods.call import Call

_INTERNAL = flags.SUBAGENT | flags.CRON | flags.ACP
_MODEL = re.compile(r"openclaw|(?:openclaw[/:]|agent:)(.+)", re.IGNORECASE)


def locate(
    call: Call, model: str, user: str | None, headers: Mapping[str, str]
) -> tuple[StoreWriter, str, str]:
    """The writer, the key and the agent. As in Node, a header overrides the model's name."""
    if not (found := _MODEL.fullmatch(model.strip())):
        raise InvalidInputError("model must be openclaw or openclaw/<agent>: see /v1/models")
    by_header = headers.get("x-openclaw-agent-id") or headers.get("x-openclaw-agent")
    named = by_header or (None if (found[1] or "default").lower() == "default" else found[1])
    config = call.gateway.config
    own_key = f"openai-user:{_escape(user)}" if user else f"openai:{new_id()}"
    typed = headers.get("x-openclaw-session-key") or own_key
    writer, key, agent = call.locate(typed, named and config.agent(named))
    config.agent(agent)
    if classify(key) & _INTERNAL:
        raise InvalidInputError("a subagent:, cron: or acp: session takes no request from outside")
    return writer, key, agent


def _escape(user: str) -> str:
    """Percent-encode a user id, because keys ignore case but a client's ids may not."""
    return re.sub(r"[^a-z0-9_.@+-]", lambda found: "%" + found[0].encode().hex("%"), user)


def listed_models(settings: Settings) -> list[dict[str, Any]]:
    names = ["openclaw", "openclaw/default", *(f"openclaw/{agent}" for agent in settings.roster)]
    about = {"object": "model", "created": 0, "owned_by": "openclaw"}
    return [{"id": name, **about} for name in dict.fromkeys(names)]
