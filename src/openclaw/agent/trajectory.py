"""The trajectory of one run: what the model was given, and how it went."""

from typing import Any

import msgspec

from openclaw import clock, limits
from openclaw.engine.run_requests import RunResult
from openclaw.store.chunks import Chunk, compress

_HEADER = {"traceSchema": "openclaw-trajectory", "schemaVersion": 1, "source": "runtime"}


class Trajectory:
    def __init__(self, about: dict[str, Any], *, is_kept: bool) -> None:
        self.about = _HEADER | about
        self._is_kept = is_kept
        self._lines: list[bytes] = []
        self._seq = 0

    def note(self, kind: str, **data: Any) -> None:
        if not self._is_kept:
            return
        self._seq += 1
        now = clock.to_iso(clock.now_ms())
        event = {**self.about, "type": kind, "ts": now, "seq": self._seq, "sourceSeq": self._seq}
        line = msgspec.json.encode(event | {"data": data})
        if len(line) > limits.TRACE_EVENT_BYTES_MAX:
            placeholder = {"truncated": True, "originalBytes": len(line)}
            line = msgspec.json.encode(event | {"data": placeholder})
        self._lines.append(line)

    def note_end(self, result: RunResult) -> None:
        status = "success" if result.status == "ok" else result.status
        if result.status != "ok":
            self.note("model.completed", aborted=status == "aborted", promptError=result.error)
        self.note("trace.artifacts", finalStatus=status, assistantTexts=[result.text])
        self.note("session.ended", status=status)

    def take(self) -> tuple[Chunk, ...]:
        """What has been noted since the last call."""
        lines, self._lines = self._lines, []
        block = b"\n".join([*lines, b""])
        return (Chunk(compress(block), len(lines), 0, len(block)),) if lines else ()
