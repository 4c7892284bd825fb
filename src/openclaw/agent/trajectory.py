"""The trajectory of one run: what the model was given, and how it went."""

from typing import Any

import msgspec

from openclaw import clock, limits
from openclaw.store.chunks import Chunk, compress


class Trajectory:
    def __init__(self, about: dict[str, Any], *, is_kept: bool) -> None:
        self.about = {
            "traceSchema": "openclaw-trajectory",
            "schemaVersion": 1,
            "source": "runtime",
        } | about
        self._is_kept = is_kept
        self._lines: list[bytes] = []
        self._seq = 0

    def note(self, kind: str, **data: Any) -> None:
        if not self._is_kept:
            return
        self._seq += 1
        place = {
            "type": kind,
            "ts": clock.to_iso(clock.now_ms()),
            "seq": self._seq,
            "sourceSeq": self._seq,
        }
        line = msgspec.json.encode({**self.about, **place, "data": data})
        if len(line) > limits.TRACE_EVENT_BYTES_MAX:
            stand_in = {"truncated": True, "originalBytes": len(line)}
            line = msgspec.json.encode({**self.about, **place, "data": stand_in})
        self._lines.append(line)

    def take(self) -> tuple[Chunk, ...]:
        """What has been noted since the last call."""
        lines, self._lines = self._lines, []
        block = b"\n".join([*lines, b""])
        return (Chunk(compress(block), len(lines), 0, len(block)),) if lines else ()
