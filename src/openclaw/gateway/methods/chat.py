"""The methods that add to a conversation."""

from asyncio import Future
from hashlib import blake2b
from typing import Any

from _fastcore.keys import trim
from openclaw.agent import conversation
from openclaw.agent.news import Said
from openclaw.agent.work import Work
from openclaw.errors import InvalidInputError, NotFoundError
from openclaw.gateway.methods.call import Call, Key, Lenient, Name, method
from openclaw.gateway.protocol import ADMIN, WRITE, Failure, Params, ProtocolError
from openclaw.sessions.commands import Dock, Reset, Send
from openclaw.sessions.freshness import reset_type
from openclaw.sessions.send_policy import may_send

_CHANNEL = "webchat"
_NO_TURNS = "this gateway runs no model turns"


def _assistant(text: str, now: int) -> dict[str, Any]:
    """Words of the gateway's own, in the shape of a model's."""
    usage = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite", "totalTokens"), 0)
    return {
        "role": "assistant",
        "content": [{"type": "text", "text": text}],
        "timestamp": now,
        "provider": "openclaw",
        "model": "gateway-injected",
        "usage": usage,
        "stopReason": "stop",
    }


class Inject(Params):
    session_key: Key
    message: str
    label: Name | None = None
    agent_id: Name | None = None


@method("chat.inject", ADMIN)
def inject(call: Call, params: Inject) -> "Future[Any]":
    if not params.message:
        raise InvalidInputError("message cannot be empty")
    desk, key, _ = call.gateway.locate(params.session_key, params.agent_id)
    text = f"[{params.label}]\n\n{params.message}" if params.label else params.message

    def job(work: Work) -> dict[str, Any]:
        draft = work.find(key)
        if draft is None:
            raise NotFoundError(f"there is no session {key}: create it first")
        conversation.refuse_if_archived(draft)
        message = _assistant(text, work.now)
        message_id = draft.add_message(message)
        draft.touch()
        work.news.append(Said(key, f"inject-{message_id}", message))
        return {"ok": True, "messageId": message_id}

    return desk.write(job)


class ChatSend(Params):
    session_key: Key
    message: str
    idempotency_key: Name
    agent_id: Name | None = None
    thinking: str | None = None
    deliver: bool = False
    timeout_ms: int | None = None


@method("chat.send", WRITE)
def send(call: Call, params: ChatSend) -> "Future[Any]":
    if not trim(params.message):
        raise InvalidInputError("message cannot be blank")
    desk, key, agent = call.gateway.locate(params.session_key, params.agent_id)
    run_id = params.idempotency_key
    digest = blake2b(f"{key}\n{run_id}".encode(), digest_size=16).digest()

    def job(work: Work) -> dict[str, Any]:
        if work.receipt(digest):
            return {"runId": run_id, "status": "ok"}
        take_message(call, work, key, agent, params.message, run_id)
        work.add_receipt(digest, key, b"{}")
        return {"runId": run_id, "status": "started"}

    return desk.write(job)


def take_message(call: Call, work: Work, key: str, agent: str, text: str, run_id: str) -> None:
    """A client's message or command. How the run ends is told by a `chat` event."""
    rules = call.gateway.rules
    command = rules.commands.parse(text)
    if isinstance(command, Reset | Send):
        call.require(ADMIN)
    if work.find(key) is None:
        call.check_configured(agent)
    draft, _ = conversation.open_fresh(work, rules, key, reset_type(key), _CHANNEL)
    policy, entry = rules.settings.session.send_policy, draft.entry
    if not isinstance(command, Send) and not may_send(
        policy, key, entry.send_policy, entry.channel, entry.chat_type
    ):
        raise InvalidInputError("send blocked by session policy")
    reply, words = conversation.take(
        work, draft, text, None if isinstance(command, Dock) else command
    )
    if words:
        conversation.add_user_message(draft, words, idempotencyKey=f"{run_id}:user")
    draft.touch(lastInteractionAt=work.now)
    if reply:
        work.news.append(Said(key, run_id, _assistant(reply, work.now)))
    else:
        work.news.append(Said(key, run_id, error=f"the message is stored, but {_NO_TURNS}"))


@method("agent", WRITE)
def run_agent(call: Call, params: Lenient) -> None:
    raise ProtocolError(Failure("UNAVAILABLE", f"{_NO_TURNS}; chat.send stores a message"))
