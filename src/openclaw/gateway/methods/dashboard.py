"""What the dashboard needs before it shows a session: a sign-in link, the agents and the models."""

from typing import Any

from openclaw import clock
from openclaw.client.protocol import READ, Params
from openclaw.errors import InvalidInputError, NotAllowedError
from openclaw.gateway.auth.passes import LINK_MS
from openclaw.gateway.methods.call import Call, method


@method("dashboard.link", READ)
def link(call: Call, params: Params) -> dict[str, Any]:
    """Issue a code for one sign-in with the scopes of the caller's credential."""
    assert call.client
    gateway, now = call.gateway, clock.now_ms()
    if not gateway.authenticator.serves_page:
        raise InvalidInputError("the dashboard is off: remove gateway.controlUi.enabled: false")
    signed_pass = gateway.credentials.pass_for(call.client.secret, now)
    if signed_pass is None:
        raise NotAllowedError("a pass cannot sign in another browser: use the token or password")
    return {"code": gateway.hub.links.issue(signed_pass, now), "expiresAt": now + LINK_MS}


@method("agents.list", READ)
def list_agents(call: Call, params: Params) -> dict[str, Any]:
    settings, models = call.gateway.rules.settings, call.gateway.rules.models
    names = dict.fromkeys([*settings.roster, *(writer.agent_id for writer in call.gateway.stores)])
    agents = [
        {"id": name, "configured": name in settings.roster, "model": "/".join(models.default(name))}
        for name in names
    ]
    return {
        "defaultId": settings.default_agent,
        "mainKey": settings.main_key,
        "scope": settings.session.scope,
        "agents": agents,
    }


@method("models.list", READ)
def list_models(call: Call, params: Params) -> dict[str, Any]:
    models = call.gateway.rules.models
    found = models.configured
    rows = [
        {"provider": m[0], "id": m[1], "name": m[1], "contextWindow": models.window(m)}
        for m in found
    ]
    return {"models": rows}
