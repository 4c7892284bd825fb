"""The files that came with a message. As in Node, it names them under `__openclaw.media`."""

import re
from base64 import b64decode
from itertools import zip_longest
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

MEDIA_URL = "media://inbound/"
_SIGNATURES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
_UNKNOWN_TYPE = "application/octet-stream"
_NAME_CHARS_MAX = 200


class Attachment(Struct, frozen=True):
    mime_type: str
    name: str = ""  # by which the session's store has the file
    file_name: str = ""
    size: int = 0
    data: str = ""  # base64, if the transcript itself has the file

    @property
    def is_image(self) -> bool:
        return self.mime_type.startswith("image/")

    def inline_bytes(self) -> bytes:
        """Empty if the file is kept outside the transcript, or its base64 is broken."""
        try:
            return b64decode(self.data)
        except ValueError:
            return b""

    def described(self) -> str:
        """One line, for a person or a model."""
        name = " ".join(re.sub(r"[][]", " ", self.file_name or self.name).split())
        size = f", {self.size:,} bytes" if self.size else ""
        return f"[attachment {name[:_NAME_CHARS_MAX]}, {self.mime_type}{size}]"


def may_have_media(lines: bytes) -> bool:
    return b'"media"' in lines or b'"MediaPath' in lines


def may_have_attachments(lines: bytes) -> bool:
    return b'"image"' in lines or may_have_media(lines)


def media_of(message: dict[str, Any]) -> list[Attachment]:
    """The files that are kept outside the transcript."""
    extra = message.get("__openclaw")
    facts = extra.get("media") if isinstance(extra, dict) else None
    if not isinstance(facts, list):  # Older releases of Node wrote lists of paths and types.
        paths, types = _listed(message, "MediaPath"), _listed(message, "MediaType")
        facts = [{"path": path, "contentType": kind} for path, kind in zip_longest(paths, types)]
    return [each for fact in facts if isinstance(fact, dict) and (each := _of_fact(fact)).name]


def _listed(message: dict[str, Any], field: str) -> list[Any]:
    several = message.get(f"{field}s")
    return several if isinstance(several, list) else [message[field]] if field in message else []


def _of_fact(fact: dict[str, Any]) -> Attachment:
    place, size = fact.get("path") or unquote(str(fact.get("url") or "")), fact.get("sizeBytes")
    return Attachment(
        checked_type(fact.get("contentType")),
        re.split(r"[/\\]", str(place))[-1].replace("\0", ""),
        str(fact.get("fileName") or ""),
        size if type(size) is int else 0,
    )


def is_inline_image(block: Any) -> bool:
    is_image = isinstance(block, dict) and block.get("type") == "image"
    return is_image and isinstance(block.get("data"), str)


def attachments_of(message: dict[str, Any]) -> list[Attachment]:
    """All of a message's files. Node may have an image both in the transcript and outside it."""
    content = message.get("content")
    inline = [
        Attachment(str(block.get("mimeType") or "image/png"), data=block["data"])
        for block in (content if isinstance(content, list) else ())
        if is_inline_image(block)
    ]
    return inline + [each for each in media_of(message) if not (inline and each.is_image)]


def checked_type(mime_type: object) -> str:
    found = re.match(r"[\w.+-]{1,60}/[\w.+-]{1,100}", str(mime_type or "").strip(), re.ASCII)
    return found[0].lower() if found else _UNKNOWN_TYPE


def image_type(data: bytes) -> str | None:
    """The type by the first bytes, if it is one that browsers and providers all take."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
