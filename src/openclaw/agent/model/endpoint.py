"""Where and how a model is reached, worked out from the config."""

import re
from ssl import SSLContext
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from _fastcore.keys import fold
from openclaw.agent.model import quirks
from openclaw.agent.model.keys import find_keys
from openclaw.config import network
from openclaw.config.providers import (
    CHAT_COMPLETIONS,
    KNOWN_PROVIDERS,
    MESSAGES,
    RESPONSES,
    SUBSCRIPTION_PROVIDERS,
    Compatibility,
    ModelLimits,
    ProviderEndpoint,
)
from openclaw.config.secrets import reveal_setting
from openclaw.config.settings import ModelParams
from openclaw.engine.rules import Rules
from openclaw.errors import ConfigError, OpenClawError
from openclaw.sessions.models import Model

_SILENCE_SECONDS = 120
_REASONING_SILENCE_SECONDS = 600  # A hosted model may send nothing while it reasons.
# By the config's `api`: the API that is spoken, how its base path ends, and the path below that.
_APIS = {
    CHAT_COMPLETIONS: (CHAT_COMPLETIONS, "", "/chat/completions"),
    RESPONSES: (RESPONSES, "", "/responses"),
    "azure-openai-responses": (RESPONSES, "", "/responses"),
    MESSAGES: (MESSAGES, "/v1", "/messages"),
    "google-generative-ai": (CHAT_COMPLETIONS, "/openai", "/chat/completions"),
    "ollama": (CHAT_COMPLETIONS, "/v1", "/chat/completions"),
}
# Short names that Node's configs use, and that the providers do not know.
_SHORT_NAMES = {
    ("anthropic", "fable"): "claude-fable-5-1",
    ("anthropic", "haiku"): "claude-haiku-4-5",
    ("anthropic", "opus"): "claude-opus-5",
    ("anthropic", "sonnet"): "claude-sonnet-5",
    ("google", "gemini-3-flash"): "gemini-3-flash-preview",
    ("google", "gemini-3-pro"): "gemini-3.1-pro-preview",
    ("google", "gemini-3-pro-preview"): "gemini-3.1-pro-preview",
    ("google", "gemini-3.1-pro"): "gemini-3.1-pro-preview",
    ("openrouter", "auto"): "openrouter/auto",
    ("openrouter", "free"): "openrouter/free",
}


class UnknownProviderError(ConfigError):
    """No key would make this provider usable."""


class Endpoint(Struct, kw_only=True):
    model: Model
    model_id: str  # as the provider knows it
    vendor: str  # the name of the known provider that serves it, or ""
    api: str
    url: str
    key: str = ""
    headers: dict[str, str] = {}
    silence_seconds: int
    proxy: str | None
    tls: SSLContext | None
    reasons: bool
    max_tokens: int | None
    params: ModelParams
    compat: Compatibility
    quirks: frozenset[str]  # It grows with what the provider turns out to refuse.

    @property
    def name(self) -> str:
        return "/".join(self.model)


def endpoints_of(rules: Rules, agent_id: str, model: Model) -> list[Endpoint]:
    """One endpoint for each API key. This raises if the model cannot be asked at all."""
    name, where, config = model[0], f"models.providers.{model[0]}", rules.config
    provider = rules.turns.models.providers.get(name) or ProviderEndpoint()
    known = KNOWN_PROVIDERS.get(fold(name))
    base_url = reveal_setting(provider.base_url, config, f"{where}.baseUrl")
    if not (base_url or known):
        raise _unknown_provider(model)
    own = next((each for each in provider.models if each.id == model[1]), ModelLimits(model[1]))
    base_url = base_url or (known.base_url if known else "")
    host = _host_of(base_url, where)
    vendor = next((v for v, each in KNOWN_PROVIDERS.items() if _host_of(each.base_url) == host), "")
    # A server that only borrows the name `openai` seldom speaks more than chat completions.
    is_borrowed = known is None or (known.api == RESPONSES and not vendor)
    kind = own.api or provider.api or (known.api if known and not is_borrowed else CHAT_COMPLETIONS)
    api, url = _api_and_url(kind, base_url, where)
    is_hosted = bool(known and known.variables) or vendor not in ("", "ollama")
    reasons = is_hosted if own.reasoning is None else own.reasoning
    takes_images = is_hosted if own.input is None else "image" in own.input
    vendor, params = vendor or (fold(name) if known else ""), rules.models.params(model)
    endpoint = Endpoint(
        model=model,
        model_id=_model_id(vendor, model[1]) if own not in provider.models else model[1],
        vendor=vendor,
        api=api,
        url=url,
        silence_seconds=provider.timeout_seconds
        or (_REASONING_SILENCE_SECONDS if is_hosted and reasons else _SILENCE_SECONDS),
        proxy=network.proxy_for(url, config.variables),
        tls=network.tls_context(network.authorities(config.variables))
        if url.startswith("https")
        else None,
        reasons=reasons,
        max_tokens=params.max_tokens or own.max_tokens,
        params=params,
        compat=own.compat,
        quirks=quirks.configured(model, host, own.compat, takes_images=takes_images),
    )
    extra = _headers(rules, provider, where)
    is_usual = known and known.variables and _host_of(known.base_url) == host
    needs_key = bool(is_usual) and not extra.keys() & {"authorization", "x-api-key"}
    keys = find_keys(rules, agent_id, name, provider.api_key, is_required=needs_key)
    return [
        replace(endpoint, key=key, headers=_usual_headers(kind, provider, key) | extra)
        for key in keys
    ]


def problem_of(rules: Rules, agent_id: str, model: Model) -> str | None:
    """Why a model cannot be asked, with the cure. Nothing is sent to its provider."""
    try:
        endpoints_of(rules, agent_id, model)
    except (OpenClawError, OSError) as error:
        return str(error)
    return None


def _unknown_provider(model: Model) -> UnknownProviderError:
    name = "/".join(model)
    if instead := SUBSCRIPTION_PROVIDERS.get(fold(model[0])):
        return UnknownProviderError(
            f"{name} needs a subscription login, which this gateway cannot use: choose a model "
            f"of {instead}, and set {KNOWN_PROVIDERS[instead].variables[0]}"
        )
    return UnknownProviderError(
        f"no model is set up for {name}: set models.providers.{model[0]} to {{baseUrl, apiKey}}, "
        "or choose another in agents.defaults.model"
    )


def _host_of(url: str, where: str = "") -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
    except ValueError:
        pass
    raise ConfigError(f"{where}.baseUrl must be an address such as https://host/v1")


def _api_and_url(kind: str, base_url: str, where: str) -> tuple[str, str]:
    if kind not in _APIS:
        is_login = any(word in kind for word in ("chatgpt", "codex", "copilot"))
        cause = "needs a subscription login" if is_login else "is not spoken here"
        raise UnknownProviderError(f"{where}.api {kind!r} {cause}: use one of {', '.join(_APIS)}")
    (api, base_end, below), parts = _APIS[kind], urlsplit(base_url)
    path = parts.path.rstrip("/").removesuffix(below).removesuffix(base_end)
    if kind == "google-generative-ai":
        path = path or "/v1beta"
    return api, parts._replace(path=path + base_end + below).geturl()


def _model_id(vendor: str, name: str) -> str:
    if vendor == "anthropic" and re.fullmatch(r"(?:claude-)?[a-z]+-\d[\d.-]*", name):
        return "claude-" + name.removeprefix("claude-").replace(".", "-")
    return _SHORT_NAMES.get((vendor, name), name)


def _headers(rules: Rules, provider: ProviderEndpoint, where: str) -> dict[str, str]:
    if not isinstance(written := provider.headers or {}, dict):
        raise ConfigError(f"{where}.headers must be an object of names and values")
    headers = {
        name.lower(): reveal_setting(value, rules.config, f"{where}.headers.{name}")
        for name, value in written.items()
    }
    if not all(f"{name}{value}".isprintable() for name, value in headers.items()):
        raise ConfigError(f"{where}.headers has a line break: take it out")
    return headers


def _usual_headers(kind: str, provider: ProviderEndpoint, key: str) -> dict[str, str]:
    headers = {"content-type": "application/json"}
    if kind == MESSAGES:
        headers["anthropic-version"] = "2023-06-01"
    own_header = {MESSAGES: "x-api-key", "azure-openai-responses": "api-key"}.get(kind)
    if key and own_header and not provider.auth_header:
        headers[own_header] = key
    elif key:
        headers["authorization"] = f"Bearer {key}"
    return headers
