"""`POST /v1/export`: a ZIP file of a session's generations, or of all of a person."""

import asyncio
import os
import shutil
from contextlib import suppress
from tempfile import mkdtemp
from typing import Literal

from aiohttp import web

from openclaw import files, limits
from openclaw.client.protocol import ADMIN, Params
from openclaw.config.paths import Paths
from openclaw.errors import InvalidInputError
from openclaw.gateway.methods.call import Call, Key, Name
from openclaw.gateway.transport import bodies
from openclaw.maintenance.export.archives import PersonArchive, SessionArchive

_HEADERS = {"Content-Type": "application/zip", "Cache-Control": "no-store"}


class ExportRequest(Params):
    person: Name | None = None
    key: Key | None = None
    agent_id: Name | None = None
    format: Literal["jsonl", "markdown"] = "jsonl"


def remove_leftovers(paths: Paths) -> None:
    """A crash may have left an export, which no purge would reach."""
    shutil.rmtree(paths.scratch, ignore_errors=True)


def _job(call: Call, asked: ExportRequest, directory: str) -> PersonArchive | SessionArchive:
    if asked.person and not asked.key:
        call.require(ADMIN)
        return PersonArchive(
            directory, [each.location for each in call.gateway.stores], asked.person
        )
    if asked.person or not asked.key:
        raise InvalidInputError("give a key or a person")
    writer, key, _ = call.locate(asked.key, asked.agent_id)
    if writer.is_incognito or not writer.has_store():
        raise InvalidInputError("this session is not stored")
    return SessionArchive(directory, writer.location, key, asked.format)


async def export(call: Call, request: web.BaseRequest) -> web.StreamResponse:
    asked = await bodies.read_as(request, ExportRequest, limits.HANDSHAKE_BYTES_MAX)
    files.make_directory(workspace := call.gateway.config.paths.scratch)
    scratch = mkdtemp(dir=workspace)
    try:
        path = await call.gateway.job_process.perform(_job(call, asked, f"{scratch}/export"))
        response = web.StreamResponse(headers=_HEADERS)
        response.content_length = os.path.getsize(path)
        with suppress(ConnectionError), open(path, "rb") as file:
            await response.prepare(request)
            while piece := await asyncio.to_thread(file.read, limits.MIB):
                await response.write(piece)
        return response
    finally:
        await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)
