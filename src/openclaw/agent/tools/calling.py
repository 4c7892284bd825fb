"""Tools as the model sees them: their schemas, and results in place of errors."""

from functools import lru_cache
from typing import Any

import msgspec

from openclaw.agent.tools import listing, reading, sending
from openclaw.agent.tools.context import TOOLS, Result, ToolContext
from openclaw.engine.run_requests import ToolSchema
from openclaw.errors import NotAllowedError, OpenClawError
from openclaw.sessions.models import estimate_tokens

__all__ = ["call", "listing", "reading", "schemas", "sending"]


@lru_cache(64)
def schemas(names: tuple[str, ...]) -> tuple[ToolSchema, ...]:
    return tuple(map(_schema, names))


@lru_cache(64)
def schema_tokens(names: tuple[str, ...]) -> int:
    return estimate_tokens(msgspec.json.encode(schemas(names)).decode())


def _schema(name: str) -> ToolSchema:
    (schema,) = msgspec.json.schema(TOOLS[name].arguments)["$defs"].values()
    for field in schema["properties"].values():
        if not field.get("default", True):
            del field["default"]
        if "enum" in (inner := field.get("items", field)):
            inner["type"] = "string"  # Some providers refuse an enum without a type.
    about = " ".join(schema["description"].split())
    parameters = {part: schema[part] for part in ("type", "properties", "required")}
    return ToolSchema(name, about, parameters)


async def call(context: ToolContext, name: str, arguments: dict[str, Any]) -> Result:
    # Models write null or "" for what they mean to leave out, and numbers as text.
    given = {field: value for field, value in arguments.items() if value not in (None, "")}
    try:
        tool = TOOLS[name]
        return await tool.run(context, msgspec.convert(given, tool.arguments, strict=False))
    except (OpenClawError, msgspec.ValidationError) as error:
        status = "forbidden" if isinstance(error, NotAllowedError) else "error"
        return {"status": status, "error": str(error)[:500]}
