"""Tools as the model sees them: their schemas, and results in place of errors."""

from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw

from openclaw.agent.tools import listing, reading, sending
from openclaw.agent.tools.context import TOOLS, Result, ToolContext
from openclaw.errors import NotAllowedError, OpenClawError

__all__ = ["call", "listing", "reading", "schemas", "sending"]


@lru_cache(64)
def schemas(names: tuple[str, ...]) -> Raw:
    return Raw(msgspec.json.encode(list(map(_schema, names))))


def _schema(name: str) -> dict[str, Any]:
    (schema,) = msgspec.json.schema(TOOLS[name].arguments)["$defs"].values()
    for field in schema["properties"].values():
        if not field.get("default", True):
            del field["default"]
        if "enum" in (inner := field.get("items", field)):
            inner["type"] = "string"  # Some providers refuse an enum without a type.
    about = " ".join(schema["description"].split())
    parameters = {part: schema[part] for part in ("type", "properties", "required")}
    function = {"name": name, "description": about, "parameters": parameters}
    return {"type": "function", "function": function}


async def call(context: ToolContext, name: str, arguments: dict[str, Any]) -> Result:
    # Models write null or "" for what they mean to leave out, and numbers as text.
    given = {field: value for field, value in arguments.items() if value not in (None, "")}
    try:
        tool = TOOLS[name]
        return await tool.run(context, msgspec.convert(given, tool.arguments, strict=False))
    except (OpenClawError, msgspec.ValidationError) as error:
        status = "forbidden" if isinstance(error, NotAllowedError) else "error"
        return {"status": status, "error": str(error)[:500]}
