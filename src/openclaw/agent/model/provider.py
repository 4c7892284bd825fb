"""Streams a completion from an OpenAI-compatible server.

Retries follow OpenAI's own client: twice, on a connection failure or 408, 409, 429 and 5xx, after
the server's `Retry-After` or else half a second, doubled each time.
"""

import asyncio
import logging
import random
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec
from msgspec import Struct

from openclaw.agent.model import errors
from openclaw.agent.model.completion import Completion, StreamReader
from openclaw.agent.model.errors import ModelError, TransientError
from openclaw.config.gateway import Secret, reveal
from openclaw.config.turns import ModelLimits
from openclaw.engine.rules import Rules
from openclaw.errors import ConfigError

_log = logging.getLogger("openclaw.agent")
_RETRIES = 2
_FIRST_PAUSE_SECONDS = 0.5
_CONNECT_SECONDS = 10
_ERROR_BYTES_MAX = 65_536
_EFFORTS = ("minimal", "low", "medium", "high")


class Endpoint(Struct):
    model: tuple[str, str]
    url: str
    headers: dict[str, str]
    options: dict[str, Any]
    timeout: aiohttp.ClientTimeout
    proxy: str | None
    reasons: bool
    takes_tools: bool  # True until the model refuses a request with tools.
    with_tools: dict[str, Any] = {}  # Extra request fields that the model needs to accept tools.


def _endpoint_of(rules: Rules, model: tuple[str, str]) -> Endpoint:
    name, provider = model[0], rules.turns.models.providers.get(model[0])
    if provider is None or not provider.base_url.startswith(("http://", "https://")):
        raise ConfigError(
            f"no model is set up for {'/'.join(model)}: set models.providers.<name> to "
            '{baseUrl, apiKey}, and agents.defaults.model to "<name>/<model>"'
        )
    where, variables = f"models.providers.{name}", rules.config.variables
    if provider.api != "openai-completions":
        raise ConfigError(f'{where}.api is {provider.api!r}; only "openai-completions" is spoken')
    try:
        key = msgspec.convert(provider.api_key or "", Secret)
        headers = msgspec.convert(provider.headers or {}, dict[str, str])
        url = urlsplit(provider.base_url)
    except ValueError as error:
        raise ConfigError(f"{where}: baseUrl, apiKey or headers is not valid ({error})") from None
    headers = {each: variables.substitute(value, where) for each, value in headers.items()}
    if key := variables.substitute(reveal(key, rules.config), f"{where}.apiKey"):
        headers.setdefault("Authorization", f"Bearer {key}")
    own = next((each for each in provider.models if each.id == model[1]), ModelLimits(model[1]))
    options = {"model": model[1], "stream": True, "stream_options": {"include_usage": True}}
    if own.max_tokens:
        is_openai = url.hostname == "api.openai.com"
        options["max_completion_tokens" if is_openai else "max_tokens"] = own.max_tokens
    is_local = url.hostname in ("localhost", "127.0.0.1", "::1")
    return Endpoint(
        model,
        provider.base_url.rstrip("/") + "/chat/completions",
        {"Content-Type": "application/json", **headers},
        options,
        aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=provider.timeout_seconds),
        None if is_local or proxy_bypass(url.netloc) else getproxies().get(url.scheme),
        own.reasoning,
        own.compat.supports_tools,
    )


class Provider:
    def __init__(self) -> None:
        self._http: aiohttp.ClientSession | None = None
        self.endpoint = lru_cache(64)(_endpoint_of)

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    async def complete(
        self,
        endpoint: Endpoint,
        messages: list[dict[str, Any]],
        on_text: Callable[[str], None] = lambda _: None,
        thinking: str = "",
        tools: dict[str, Any] | None = None,
    ) -> Completion:
        """`tools` holds the request fields that offer tools to the model."""
        effort = {"reasoning_effort": thinking} if endpoint.reasons and thinking in _EFFORTS else {}
        request = {**endpoint.options, **effort, "messages": messages}
        if not (tools and endpoint.takes_tools):
            return await self._retried(endpoint, request, on_text)
        try:
            return await self._retried(endpoint, request | tools | endpoint.with_tools, on_text)
        except errors.NoToolsError as error:
            if isinstance(error, errors.ToolsOrReasoningError) and not endpoint.with_tools:
                endpoint.with_tools = {"reasoning_effort": "none"}
                return await self.complete(endpoint, messages, on_text, thinking, tools)
        completion = await self._retried(endpoint, request, on_text)
        _log.warning("%s takes no tools, and is offered none", "/".join(endpoint.model))
        endpoint.takes_tools = False
        return completion

    async def _retried(
        self, endpoint: Endpoint, request: dict[str, Any], on_text: Callable[[str], None]
    ) -> Completion:
        body = msgspec.json.encode(request)
        for attempt in range(_RETRIES):
            reader = StreamReader(on_text)
            try:
                return await self._attempt(endpoint, body, reader)
            except TransientError as error:
                if reader.has_text:  # A retry would show clients the same text twice.
                    raise
                usual = _FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.75, 1)
                await asyncio.sleep(usual if error.pause is None else error.pause)
        return await self._attempt(endpoint, body, StreamReader(on_text))

    async def _attempt(self, endpoint: Endpoint, body: bytes, reader: StreamReader) -> Completion:
        if self._http is None:
            # No cookie may tie one sender's turn to another's.
            self._http = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
            )
        name = f"the provider {endpoint.model[0]}"
        try:
            async with self._http.post(
                endpoint.url,
                data=body,
                headers=endpoint.headers,
                timeout=endpoint.timeout,
                proxy=endpoint.proxy,
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    try:
                        text = await response.content.readexactly(_ERROR_BYTES_MAX)
                    except asyncio.IncompleteReadError as ended:
                        text = ended.partial
                    raise errors.error_for_status(name, response.status, response.headers, text)
                async for piece in response.content.iter_any():
                    reader.feed(piece)
        except aiohttp.SocketTimeoutError:
            setting = "models.providers.<name>.timeoutSeconds"
            raise ModelError(f"{name} fell silent ({setting})") from None
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise TransientError(f"{name} could not be reached ({type(error).__name__})") from None
        return reader.finish()
