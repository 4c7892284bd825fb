"""The methods that read any generation of a session by position."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta

from openclaw import limits
from openclaw.client.protocol import READ
from openclaw.engine import commands
from openclaw.errors import InvalidInputError, NotFoundError
from openclaw.gateway.methods.call import Call, KeyParams, Name, method
from openclaw.maintenance.export import transcript_export
from openclaw.sessions.attachments import image_type
from openclaw.sessions.entry import Row
from openclaw.store import excerpt
from openclaw.store.chunks import Stream
from openclaw.store.contract import Store
from openclaw.store.types import Session, Transcript

Position = Annotated[int, Meta(ge=0, le=2**31)]
_Job = Callable[[Session, Transcript, str], Any]  # The str is the agent's id.
_ITEMS_MAX = 100


class GenerationParams(KeyParams):
    generation: Position = 0


def _read(call: Call, params: GenerationParams, job: _Job, *, is_long: bool = False) -> Any:
    writer, key, agent = call.locate(params.key, params.agent_id)
    missing = InvalidInputError(f"there is no session {key}", code="NO_SESSION")

    def read(store: Store) -> Any:
        with store.snapshot(), store.packs:
            session = store.find(key)
            if session is None:
                raise missing
            if params.generation > len(session.earlier):
                raise NotFoundError(f"{key} has {len(session.earlier)} earlier generations")
            return job(session, session.transcripts[-1 - params.generation], agent)

    store = writer.reader()
    if store is None:
        raise missing
    # An evicted session is slow to read, because its pack does not allow seeking.
    is_quick = not is_long and store.get(key)
    return (writer.read if is_quick else writer.read_in_thread)(read)


class TranscriptParams(GenerationParams):
    limit: Annotated[int, Meta(ge=1, le=_ITEMS_MAX)] = 50
    before: Position | None = None
    after: Position | None = None
    around: Position | None = None


@method("sessions.transcript", READ)
def read_transcript(call: Call, params: TranscriptParams) -> Any:
    if [params.before, params.after, params.around].count(None) < 2:
        raise InvalidInputError("give at most one of before, after and around")

    def describe(session: Session, transcript: Transcript, agent: str) -> dict[str, Any]:
        found = _excerpt(transcript.events, params)
        row = Row(session.id, session.key, session.updated_at, session.flags, session.entry.narrow)
        title = excerpt.derived_title(session.key, session.current.events)
        return {
            "sessionId": transcript.session_id,
            "items": found.items,
            "hasOlder": found.has_older,
            "hasNewer": found.has_newer,
            "earlier": [
                {"sessionId": each.session_id, "endedAt": each.ended_at}
                for each in reversed(session.earlier)
            ],
            "sessionInfo": call.gateway.rows.fields(row, agent) | title,
        }

    return _read(call, params, describe)


def _excerpt(events: Stream, params: TranscriptParams) -> excerpt.Excerpt:
    if params.before is not None:
        return excerpt.before(events, params.before, params.limit)
    if params.after is not None:
        return excerpt.after(events, params.after, params.limit)
    if params.around is not None:
        return excerpt.around(events, params.around, params.limit)
    return excerpt.newest(events, params.limit)


class ExportParams(GenerationParams):
    format: Literal["jsonl", "markdown"] = "jsonl"
    position: Position = 0
    expected_session_id: Name | None = None


@method("sessions.export", READ)
def export(call: Call, params: ExportParams) -> Any:
    def part(session: Session, transcript: Transcript, _agent: str) -> dict[str, Any]:
        commands.check_expected(transcript.session_id, params.expected_session_id)
        events, start = transcript.events, params.position
        pieces = (
            transcript_export.markdown(session.key, events, start)
            if params.format == "markdown"
            else (line + b"\n" for line in events.lines_from(start))
        )
        fitting, has_more = _one_frame_of(pieces)
        return {
            "sessionId": transcript.session_id,
            "text": b"".join(fitting).decode(),
            "nextPosition": start + len(fitting) if has_more else None,
        }

    return _read(call, params, part, is_long=True)


def _one_frame_of(pieces: Iterator[bytes]) -> tuple[list[bytes], bool]:
    fitting: list[bytes] = []
    room = limits.HISTORY_BYTES_MAX
    for piece in pieces:
        room -= len(piece)
        if room < 0 and fitting:
            return fitting, True
        if len(piece) > limits.FRAME_BYTES_MAX - limits.MIB:
            raise InvalidInputError("an event is too large to send: use `openclaw sessions export`")
        fitting.append(piece)
    return fitting, False


class AttachmentParams(KeyParams, kw_only=True):
    name: Name


@method("sessions.attachment", READ)
def attachment(call: Call, params: AttachmentParams) -> Any:
    """Only a picture has a type of its own, so that no browser takes a file for a page."""
    writer, key, _ = call.locate(params.key, params.agent_id)
    missing = NotFoundError(f"{key} has no such attachment")

    def read(store: Store) -> dict[str, Any]:
        if (data := store.media.read(key, params.name)) is None:
            raise missing
        return {"mimeType": image_type(data) or "application/octet-stream", "content": data}

    if writer.reader() is None:
        raise missing
    return writer.read(read)
