"""The bodies of HTTP requests and responses."""

import asyncio
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from openclaw.client import protocol
from openclaw.errors import InvalidInputError
from openclaw.sessions import jsontext

T = TypeVar("T")
_BODY_SECONDS_MAX = 60


def json_response(document: Any, status: int = 200, **headers: str) -> web.Response:
    body = protocol.encode(document)
    return web.Response(body=body, status=status, content_type="application/json", headers=headers)


def bearer(request: web.BaseRequest) -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


async def read(request: web.BaseRequest, bytes_max: int) -> bytes:
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    body, size = [], request.content_length or 0
    try:
        async with asyncio.timeout(_BODY_SECONDS_MAX):
            received = 0
            while size <= bytes_max and (piece := await request.content.readany()):
                body.append(piece)
                received += len(piece)
                size = max(size, received)
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise InvalidInputError("the body did not arrive whole") from None
    if size > bytes_max:
        raise InvalidInputError(f"a body has at most {bytes_max >> 10:,} KiB", code="TOO_LARGE")
    return jsontext.mend(b"".join(body))


async def read_as(request: web.BaseRequest, kind: type[T], bytes_max: int) -> T:
    try:
        jsontext.refuse_if_deep(body := await read(request, bytes_max))
        return msgspec.json.decode(body, type=kind)
    except jsontext.UNREADABLE as error:
        raise InvalidInputError(f"bad body: {error}") from None
