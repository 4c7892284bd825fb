"""Asks one model, and changes the request where the provider's refusal says how.

Retries follow OpenAI's own client: twice, on a connection failure or 408, 409, 429 and 5xx, after
the server's `Retry-After` or else half a second, doubled each time.
"""

import asyncio
import logging
import random
from collections import Counter
from functools import lru_cache

import aiohttp
import msgspec
from msgspec.structs import replace

from openclaw.agent.model import errors, quirks
from openclaw.agent.model.apis import APIS
from openclaw.agent.model.completion import Completion, StreamReader, TextSink
from openclaw.agent.model.endpoint import Endpoint, endpoints_of
from openclaw.agent.model.errors import ModelError, RefusedRequestError, TransientError
from openclaw.agent.model.fitting import request_body
from openclaw.agent.model.prompt import Prompt
from openclaw.sessions.token_usage import TOKEN_KINDS

_log = logging.getLogger("openclaw.agent")
_RETRIES = 2
_FIRST_PAUSE_SECONDS = 0.5
_PAUSE_BEFORE_FALLBACK_SECONDS_MAX = 5
_CONNECT_SECONDS = 10
_ERROR_BYTES_MAX = 65_536


class Provider:
    def __init__(self) -> None:
        self._http: aiohttp.ClientSession | None = None
        self.endpoints = lru_cache(1024)(endpoints_of)
        self.errors: Counter[tuple[str, str]] = Counter()  # by provider and HTTP status
        self.tokens: Counter[tuple[str, str, str]] = Counter()  # by provider, model and kind

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    async def complete(
        self,
        endpoint: Endpoint,
        prompt: Prompt,
        sink: TextSink | None = None,
        *,
        has_fallback: bool = False,
    ) -> Completion:
        """A quirk is remembered only once a request with it has succeeded."""
        trial, body = endpoint, msgspec.json.encode(request_body(endpoint, prompt))
        while True:
            try:
                completion = await self._retried(endpoint, body, prompt, sink, has_fallback)
                break
            except RefusedRequestError as error:
                changed = _changed_request(trial, prompt, body, error)
                if changed is None or (sink and not sink.retract_text()):
                    raise
                trial, body = changed
        if learned := trial.quirks - endpoint.quirks:
            _log.warning("%s refuses requests over: %s", endpoint.name, ", ".join(sorted(learned)))
            endpoint.quirks |= learned.difference(quirks.PASSING)
        for kind, count in zip(TOKEN_KINDS, completion.tokens, strict=True):
            self.tokens[*endpoint.model, kind] += count
        return completion

    async def _retried(
        self,
        endpoint: Endpoint,
        body: bytes,
        prompt: Prompt,
        sink: TextSink | None,
        has_fallback: bool,
    ) -> Completion:
        attempt = 0
        while True:
            reader = APIS[endpoint.api].reader(sink, prompt.options)
            try:
                return await self._attempt(endpoint, body, reader)
            except ModelError as error:
                self.errors[endpoint.model[0], str(error.status or "none")] += 1
                if not isinstance(error, TransientError):
                    raise
                usual = _FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.75, 1)
                pause = usual if error.pause is None else error.pause
                is_too_long = has_fallback and pause > _PAUSE_BEFORE_FALLBACK_SECONDS_MAX
                # A model that has failed in mid-answer is likely to do so again.
                if attempt == _RETRIES or reader.has_text or is_too_long:
                    raise
            await asyncio.sleep(pause)
            attempt += 1

    async def _attempt(self, endpoint: Endpoint, body: bytes, reader: StreamReader) -> Completion:
        name = f"the provider {endpoint.model[0]}"
        try:
            async with self._post(endpoint, body) as response:
                if response.status != 200:
                    text = await _error_body(response, endpoint.key)
                    if response.status == 401:  # The key may have been replaced where it is kept.
                        self.endpoints.cache_clear()
                    raise errors.error_for_status(name, response.status, response.headers, text)
                async for piece in response.content.iter_any():
                    reader.feed(piece)
        except aiohttp.SocketTimeoutError:
            raise ModelError(
                f"{name} fell silent (models.providers.<name>.timeoutSeconds)"
            ) from None
        except aiohttp.ClientConnectorCertificateError:
            cure = "if a proxy or your own authority signed it, name that in NODE_EXTRA_CA_CERTS"
            raise ModelError(f"the certificate of {name} is not trusted: {cure}") from None
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise TransientError(f"{name} could not be reached ({type(error).__name__})") from None
        return reader.finish()

    def _post(self, endpoint: Endpoint, body: bytes) -> "aiohttp.client._RequestContextManager":
        if self._http is None:
            connector = aiohttp.TCPConnector(limit=0)
            jar = aiohttp.DummyCookieJar()
            self._http = aiohttp.ClientSession(connector=connector, cookie_jar=jar)
        return self._http.post(
            endpoint.url,
            data=body,
            headers=endpoint.headers,
            timeout=aiohttp.ClientTimeout(
                sock_connect=_CONNECT_SECONDS, sock_read=endpoint.silence_seconds
            ),
            proxy=endpoint.proxy,
            ssl=endpoint.tls or True,
            allow_redirects=False,
        )


def _changed_request(
    endpoint: Endpoint, prompt: Prompt, body: bytes, error: RefusedRequestError
) -> tuple[Endpoint, bytes] | None:
    """The first quirk that fits the error, and that makes a difference to the request."""
    known = endpoint.quirks
    for quirk in quirks.suggested_by(error.text, prompt.thinking, known):
        if isinstance(error, errors.ContextOverflowError) and quirk != quirks.SHORT_REPLY:
            continue
        # Several efforts may be written alike, and then all of them are ruled out.
        known = known | {quirk} if quirk in quirks.EFFORTS else known
        trial = replace(endpoint, quirks=known | {quirk})
        if (changed := msgspec.json.encode(request_body(trial, prompt))) != body:
            return trial, changed
    return None


async def _error_body(response: aiohttp.ClientResponse, key: str) -> bytes:
    try:
        text = await response.content.readexactly(_ERROR_BYTES_MAX)
    except asyncio.IncompleteReadError as ended:
        text = ended.partial
    # A short key is a placeholder such as "none", which is an ordinary word in an error.
    return text.replace(key.encode(), b"[key]") if len(key) > 8 else text
