"""Webhooks. They have a token of their own, which allows nothing else."""

from hashlib import blake2b
from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta

from _fastcore.ids import new_id
from _fastcore.keys import fold, split, trim
from openclaw import limits
from openclaw.client.credentials import Secret
from openclaw.client.protocol import WRITE
from openclaw.engine.inbound import clients
from openclaw.engine.run_requests import RunRequest
from openclaw.errors import InvalidInputError
from openclaw.gateway.auth.authenticator import RemotePeer
from openclaw.gateway.auth.credentials import is_same_secret
from openclaw.gateway.methods import system
from openclaw.gateway.methods.call import Call, Key, LenientParams, Name
from openclaw.gateway.state import Gateway
from openclaw.gateway.transport import bodies
from openclaw.sessions.cron.jobs import Text
from openclaw.sessions.entry import Route


class _Wake(LenientParams):
    text: Annotated[str, Meta(max_length=limits.NOTICE_CHARS_MAX)]
    mode: Literal["now", "next-heartbeat"] = "now"


class _Turn(LenientParams):
    message: Text
    agent_id: Name | None = None
    session_key: Key | None = None
    deliver: bool = True
    channel: Name = "last"
    to: Name | None = None


def _authorize(gateway: Gateway, request: web.BaseRequest, peer: RemotePeer) -> Call:
    if "token" in request.query:
        raise InvalidInputError("an address ends up in logs: give the token as a bearer")
    known = gateway.rules.turns.hooks.token.strip().encode()

    def scopes_of(offered: Secret) -> frozenset[str] | None:
        return frozenset({WRITE}) if is_same_secret(offered.token, known) else None

    token = bodies.bearer(request) or request.headers.get("X-OpenClaw-Token", "").strip()
    scopes = gateway.authenticator.authenticate(Secret(token, token), peer, scopes_of)
    return Call(gateway, scopes, None)


async def wake(gateway: Gateway, request: web.BaseRequest, peer: RemotePeer) -> web.Response:
    call = _authorize(gateway, request, peer)
    body = await bodies.read_as(request, _Wake, limits.HOOK_BYTES_MAX)
    await system.wake(call, system.WakeParams(text=body.text, mode=body.mode))
    return bodies.json_response({"ok": True, "mode": body.mode})


async def agent(gateway: Gateway, request: web.BaseRequest, peer: RemotePeer) -> web.Response:
    call, rules = _authorize(gateway, request, peer), gateway.rules
    body, settings = await bodies.read_as(request, _Turn, limits.HOOK_BYTES_MAX), rules.turns.hooks
    typed = body.session_key or settings.default_session_key or f"hook:{new_id()}"
    writer, key, agent_id = call.locate(typed, body.agent_id)
    gateway.config.agent(agent_id)
    if {"*", agent_id}.isdisjoint(map(fold, settings.allowed_agent_ids)):
        raise InvalidInputError(f"hooks.allowedAgentIds does not have {agent_id}")
    if body.session_key:
        _check_key(gateway, key)
    retry_key = trim(request.headers.get("Idempotency-Key", "")).encode(errors="replace")
    digest = retry_key and blake2b(retry_key, digest_size=16, person=b"hook").digest()
    run = RunRequest(
        run_id=digest.hex() or new_id(),
        agent_id=agent_id,
        text=body.message,
        is_isolated=True,
        is_background=True,
        route=Route(body.channel, body.to) if body.deliver else None,
    )
    await writer.write(lambda batch: clients.accept_hook(batch, key, run, digest))
    return bodies.json_response({"ok": True, "runId": run.run_id})


def _check_key(gateway: Gateway, key: str) -> None:
    settings = gateway.rules.turns.hooks
    if not settings.allow_request_session_key:
        raise InvalidInputError("sessionKey needs hooks.allowRequestSessionKey")
    prefixes = tuple(map(fold, settings.allowed_session_key_prefixes)) or ("",)
    if not (key.startswith(prefixes) or split(key)[1].startswith(prefixes)):
        raise InvalidInputError("sessionKey must start with one of hooks.allowedSessionKeyPrefixes")
