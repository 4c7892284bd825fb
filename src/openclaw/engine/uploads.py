"""Files that come in with a message: checked, named by their content, and stored with it."""

import re
from base64 import b64decode
from collections.abc import Sequence
from hashlib import sha256
from typing import Annotated, Any

from msgspec import Meta, Struct

from openclaw import limits
from openclaw.errors import InvalidInputError
from openclaw.sessions.attachments import MEDIA_URL, checked_type, image_type
from openclaw.store.types import MediaFile

_DATA_URL = re.compile(r"data:[^,]{0,200};base64,")


class Upload(Struct, rename="camel", frozen=True):
    content: str  # base64
    mime_type: str | None = None
    file_name: Annotated[str, Meta(max_length=limits.ID_CHARS_MAX)] | None = None


class ReceivedFiles:
    """`facts` go into the message, and `files` into the store."""

    def __init__(self, uploads: Sequence[Upload]) -> None:
        self.facts: list[dict[str, Any]] = []
        self.files: list[MediaFile] = []
        if len(uploads) > limits.ATTACHMENTS_MAX:
            raise InvalidInputError(f"a message has at most {limits.ATTACHMENTS_MAX} attachments")
        for upload in uploads:
            self._add(upload, _decoded(upload.content))
        if sum(len(each.data) for each in self.files) > limits.ATTACHMENT_BYTES_MAX:
            limit = limits.ATTACHMENT_BYTES_MAX >> 20
            raise InvalidInputError(
                f"a message's attachments have at most {limit} MiB", code="TOO_LARGE"
            )

    def _add(self, upload: Upload, data: bytes) -> None:
        picture, digest = image_type(data), sha256(data).hexdigest()
        # Node goes by the suffix when it reads an exported image.
        name = f"{digest}.{picture.removeprefix('image/')}" if picture else digest
        fact = {"url": MEDIA_URL + name, "contentType": picture or checked_type(upload.mime_type)}
        named = {"fileName": upload.file_name} if upload.file_name else {}
        self.facts.append(fact | named | {"sizeBytes": len(data)})
        self.files.append(MediaFile(name, digest, data))

    def fields(self) -> dict[str, Any]:
        return {"__openclaw": {"media": self.facts}} if self.facts else {}


NO_FILES = ReceivedFiles(())


def _decoded(content: str) -> bytes:
    found = _DATA_URL.match(content)
    encoded = content[found.end() :] if found else content
    try:
        return b64decode(encoded.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        raise InvalidInputError("an attachment's content must be base64") from None
