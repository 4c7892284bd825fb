"""Images as providers take them: in one of four formats, rightly labelled, and not too large."""

import asyncio
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO

from openclaw import limits
from openclaw.agent.context.reading import ContextItem
from openclaw.agent.model.prompt import Image
from openclaw.engine.writer import StoreWriter, result_of
from openclaw.sessions.attachments import Attachment, image_type
from openclaw.store.contract import Store

_SIDE_PIXELS_MAX = 2000  # Anthropic's limit for a request with many images
_SCALED_PIXELS = 1568
_BYTES_MAX = 2 * limits.MIB
_READABLE = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")


async def load_images(
    items: Sequence[ContextItem], writer: StoreWriter, key: str
) -> dict[Attachment, Image]:
    """The latest images of the conversation. Any other is only named to the model."""
    wanted = [each for item in items for each in item.images][-limits.IMAGES_IN_PROMPT_MAX :]
    if not wanted:
        return {}

    def read(store: Store) -> list[bytes | None]:
        return [store.media.read(key, each.name) if each.name else None for each in wanted]

    stored = await result_of(writer.read(read))
    images = await asyncio.to_thread(lambda: list(map(_load, wanted, stored)))
    return {each: image for each, image in zip(wanted, images, strict=True) if image}


def _load(attachment: Attachment, stored: bytes | None) -> Image | None:
    try:
        return _prepared(stored or attachment.inline_bytes())
    except ValueError:
        return None


def _prepared(data: bytes) -> Image | None:
    from PIL import Image as Picture  # It is slow to import, and most turns have no image.
    from PIL import ImageOps

    mime_type = image_type(data) if len(data) <= _BYTES_MAX else None
    # Pillow raises many kinds of error for a damaged file. Its provider may still read it.
    with suppress(Exception):
        opened = Picture.open(BytesIO(data), formats=_READABLE)
        if opened.width * opened.height > limits.IMAGE_PIXELS_MAX:
            return None
        if not mime_type or max(opened.size) > _SIDE_PIXELS_MAX:
            opened.thumbnail((_SCALED_PIXELS, _SCALED_PIXELS))
            upright = ImageOps.exif_transpose(opened).convert("RGBA")
            on_white = Picture.alpha_composite(Picture.new("RGBA", upright.size, "white"), upright)
            on_white.convert("RGB").save(scaled := BytesIO(), "JPEG", quality=85)
            mime_type, data = "image/jpeg", scaled.getvalue()
    return Image(mime_type, b64encode(data).decode()) if mime_type else None
