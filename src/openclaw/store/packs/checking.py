"""Checks every frame of a pack in one pass, with no index and no seeking."""

from openclaw import limits
from openclaw.store.chunks import zstd
from openclaw.store.packs.format import is_trailer_frame

_FRAME_BYTES_MAX = 2 * limits.EVENT_BYTES_MAX


class PackChecker:
    """Takes the bytes of a pack in order, in parts of any size."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._last_frame = b""
        self._is_damaged = False

    def feed(self, data: bytes) -> None:
        if self._is_damaged:
            return
        self._pending += data
        offset = 0
        with memoryview(self._pending) as view:
            while length := _frame_size(view[offset:]):
                self._last_frame = bytes(view[offset : offset + length])
                offset += length
                try:
                    zstd.decompress(self._last_frame)
                except zstd.ZstdError:
                    self._is_damaged = True
        del self._pending[:offset]
        self._is_damaged |= len(self._pending) > _FRAME_BYTES_MAX

    def is_sound(self) -> bool:
        return not (self._is_damaged or self._pending) and is_trailer_frame(self._last_frame)


def _frame_size(data: memoryview) -> int:
    """The length of the first frame, or 0 if that is incomplete or damaged."""
    try:
        return zstd.get_frame_size(data)
    except zstd.ZstdError:
        return 0
