"""Images as providers take them: in one of four formats, rightly labelled, and not too large."""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO

from openclaw import limits
from openclaw.agent.context.reading import ContextItem
from openclaw.agent.model.prompt import Image
from openclaw.sessions.attachments import Attachment, image_type

_SIDE_PIXELS_MAX = 2000  # Anthropic's limit for a request with many images
_SCALED_PIXELS = 1568
_BYTES_MAX = 2 * limits.MIB
_READABLE = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")


async def load_images(items: Sequence[ContextItem]) -> dict[Attachment, Image]:
    """The latest images of the conversation. Any other is only named to the model."""
    wanted = [each for item in items for each in item.images][-limits.IMAGES_IN_PROMPT_MAX :]
    if not wanted:
        return {}
    loaded = await asyncio.to_thread(lambda: {each: _load(each) for each in wanted})
    return {each: image for each, image in loaded.items() if image}


def _load(attachment: Attachment) -> Image | None:
    try:
        return _prepared(b64decode(attachment.data))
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
