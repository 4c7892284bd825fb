"""The files that came with a message."""

from typing import Any

from msgspec import Struct

_SIGNATURES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


class Attachment(Struct, frozen=True):
    mime_type: str
    file_name: str = ""
    data: str = ""  # base64, if the transcript itself has the file

    @property
    def is_image(self) -> bool:
        return self.mime_type.startswith("image/")


def attachments_of(message: dict[str, Any]) -> list[Attachment]:
    content = message.get("content")
    return [
        Attachment(str(block.get("mimeType") or "image/png"), data=block["data"])
        for block in (content if isinstance(content, list) else ())
        if isinstance(block, dict) and block.get("type") == "image"
        if isinstance(block.get("data"), str)
    ]


def image_type(data: bytes) -> str | None:
    """The type by the first bytes, if it is one that browsers and providers all take."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
