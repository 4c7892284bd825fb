"""The methods that read any generation of a session by position."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from openclaw import limits
from openclaw.client.protocol import ADMIN, READ
from openclaw.engine import commands
from openclaw.engine.run_requests import decode_request
from openclaw.errors import InvalidInputError, NotFoundError
from openclaw.gateway.methods.call import Call, KeyParams, Name, Time, method
from openclaw.gateway.titles import title_of
from openclaw.maintenance.export import transcript_export
from openclaw.sessions.attachments import attachments_of, image_type
from openclaw.sessions.entry import Row
from openclaw.sessions.events import parse_event
from openclaw.store import excerpt
from openclaw.store.chunks import Stream
from openclaw.store.contract import Store
from openclaw.store.packs import reasons
from openclaw.store.types import PackRecord, Session, Transcript

Position = Annotated[int, Meta(ge=0, le=2**31)]
_ITEMS_MAX = 100
_QUEUED_CHARS_MAX = 4096


class RecordParams(KeyParams):
    """With `removed_at`, this names the key's record in a pack, which may have been deleted."""

    removed_at: Time | None = None
    session_id: Name | None = None


class GenerationParams(RecordParams):
    """A reset changes the number of each generation, but not its id."""

    generation: Position = 0


class _Found(Struct):
    store: Store
    session: Session
    generation: int
    agent_id: str

    @property
    def transcript(self) -> Transcript:
        return self.session.transcripts[-1 - self.generation]


def _read(
    call: Call, params: GenerationParams, job: Callable[[_Found], Any], *, is_long: bool = False
) -> Any:
    writer, key, agent = call.locate(params.key, params.agent_id)
    missing = InvalidInputError(f"there is no session {key}", code="NO_SESSION")

    def read(store: Store) -> Any:
        with store.snapshot(), store.packs:
            record = _removed_record(call, store, key, params)
            session = store.packs.read(record).session if record else store.find(key)
            if session is None:
                raise missing
            return job(_Found(store, session, _generation(session, params), agent))

    if not writer.has_store():
        raise missing
    # A session in a pack is slow to read, because its pack does not allow seeking.
    is_quick = not is_long and params.removed_at is None
    if is_quick and writer.location.is_in_files:
        is_quick = bool((store := writer.reader()) and store.get(key))
    return (writer.read if is_quick else writer.read_in_thread)(read)


def _removed_record(call: Call, store: Store, key: str, params: RecordParams) -> PackRecord | None:
    """None if the session is live again."""
    records = store.pack_index.of_key(key) if params.removed_at is not None else []
    records = [each for each in records if each.removed_at == params.removed_at]
    record = min(records, key=lambda each: each.session_id != params.session_id, default=None)
    if record and record.reason not in reasons.EVICTED:
        call.require(ADMIN)  # Only those who could restore a deleted session may read it.
    return record


def _generation(session: Session, params: GenerationParams) -> int:
    """Several generations can have one id. Then it is the first from `params.generation` on."""
    ids = [each.session_id for each in reversed(session.transcripts)]
    if params.session_id is None and params.generation >= len(ids):
        raise NotFoundError(f"{session.key} has {len(session.earlier)} earlier generations")
    numbers = [number for number, each in enumerate(ids) if params.session_id in (None, each)]
    if not numbers:
        raise NotFoundError("this conversation is no longer stored under its key")
    return next((number for number in numbers if number >= params.generation), numbers[-1])


class TranscriptParams(GenerationParams):
    limit: Annotated[int, Meta(ge=1, le=_ITEMS_MAX)] = 50
    before: Position | None = None
    after: Position | None = None
    around: Position | None = None


@method("sessions.transcript", READ)
def read_transcript(call: Call, params: TranscriptParams) -> Any:
    if [params.before, params.after, params.around].count(None) < 2:
        raise InvalidInputError("give at most one of before, after and around")

    def describe(found: _Found) -> dict[str, Any]:
        session, page = found.session, _excerpt(found.transcript.events, params)
        row = Row(session.id, session.key, session.updated_at, session.flags, session.entry.narrow)
        title = title_of(call.gateway.rules.settings, session.key, lambda: session.transcripts)
        is_live = bool(found.store.get(session.key)) and not _removed_record(
            call, found.store, session.key, params
        )
        inbox = found.store.queues.inbox(session.key) if is_live and not found.generation else []
        waiting = (decode_request(body) for _, body in inbox)
        return {
            "sessionId": found.transcript.session_id,
            "generation": found.generation,
            "isRemoved": not is_live,
            "items": page.items,
            "queued": [
                {"runId": each.run_id, "text": each.text[:_QUEUED_CHARS_MAX]}
                for each in waiting
                if each.kind in ("turn", "note")
            ],
            "hasOlder": page.has_older,
            "hasNewer": page.has_newer,
            "earlier": [
                {"sessionId": each.session_id, "endedAt": each.ended_at}
                for each in reversed(session.earlier)
            ],
            "sessionInfo": call.gateway.rows.fields(row, found.agent_id)
            | {"derivedTitle": title or None},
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
    def part(found: _Found) -> dict[str, Any]:
        session, transcript = found.session, found.transcript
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


class AttachmentParams(GenerationParams):
    name: Name | None = None
    position: Position | None = None
    index: Position = 0  # among the attachments of the message at `position`


@method("sessions.attachment", READ)
def attachment(call: Call, params: AttachmentParams) -> Any:
    """Only a picture has a type of its own, so that no browser takes a file for a page."""

    def read(found: _Found) -> dict[str, Any]:
        events, position, name, data = found.transcript.events, params.position, params.name, None
        if position is not None and position < events.count():
            listed = attachments_of(parse_event(events.line(position)).parsed_message())
            for each in listed[params.index : params.index + 1]:
                name, data = each.name, each.inline_bytes()
        if not data and (data := found.store.media.read(found.session.key, name or "")) is None:
            raise NotFoundError("this attachment is not in the store")
        if len(data) > limits.ATTACHMENT_BYTES_MAX:
            raise InvalidInputError("this attachment is too large to send: export the session")
        return {"mimeType": image_type(data) or "application/octet-stream", "content": data}

    return _read(call, params, read, is_long=True)
