class FrameScanner:
    """Give it every byte that a client sends, in order, through one method or the other."""

    def whole_message(self, data: bytes) -> bytes | None:
        """The unmasked text, if `data` is exactly one text message. Otherwise call `skip`."""

    def skip(self, data: bytes) -> int:
        """Count the headers of frames that end a message or close the connection."""
