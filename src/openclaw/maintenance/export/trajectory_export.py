"""A session's conversation and trajectory as one redacted bundle, for a bug report."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from openclaw import clock, files, limits
from openclaw.config.paths import Paths
from openclaw.engine.workspace import EXPORTS_DIRECTORY
from openclaw.errors import InvalidInputError
from openclaw.sessions import jsontext
from openclaw.sessions.events import active_path
from openclaw.sessions.redaction import Redactor
from openclaw.store.types import Session, Transcript

Record = dict[str, Any]
_SCHEMA = {"traceSchema": "openclaw-trajectory", "schemaVersion": 1}
_MESSAGE_TYPES = {
    "user": "user.message",
    "assistant": "assistant.message",
    "toolResult": "tool.result",
}
_ENVELOPE_FIELDS = ("type", "id", "parentId", "timestamp")
_MEDIA_TYPES = {"json": "application/json", "jsonl": "application/x-ndjson", "txt": "text/plain"}
_RECORD = msgspec.json.Decoder(Record)


class Exported(Struct, rename="camel"):
    output_dir: str
    display_path: str
    session_id: str
    event_count: int
    runtime_event_count: int
    transcript_event_count: int
    files: list[str]


def export_trajectory(session: Session, workspace: str, name: str | None, paths: Paths) -> Exported:
    transcript, now = session.current, clock.now_ms()
    if transcript.events.count() + transcript.trajectory.count() > limits.EXPORTED_EVENTS_MAX:
        raise InvalidInputError(
            f"{session.key} has over {limits.EXPORTED_EVENTS_MAX:,} events: use `sessions export`"
        )
    stamp = clock.to_iso(now)[:19].replace(":", "-")
    session_id = transcript.session_id
    name = name or f"openclaw-trajectory-{session_id[:8].replace('/', '-')}-{stamp}"
    target = _target(workspace, name)
    common = {**_SCHEMA, "traceId": session_id, "sessionId": session_id, "sessionKey": session.key}
    aliases = {paths.home: "~", paths.state: "$OPENCLAW_STATE_DIR", workspace: "$WORKSPACE_DIR"}
    clean = Redactor(aliases).clean
    try:
        branch = clean(_branch(transcript))
        runtime = [clean(jsontext.decode(_RECORD, line)) for line in transcript.trajectory.lines()]
    except RecursionError:
        raise InvalidInputError(
            f"{session.key} has an event nested too deeply: use `sessions export`"
        ) from None
    numbered = enumerate(_events(branch["entries"]), 1)
    conversation = [common | {"sourceSeq": n} | event for n, event in numbered]
    events = sorted(runtime + conversation, key=lambda event: clock.read_time(event.get("ts")) or 0)
    contents = {
        "events.jsonl": b"".join(
            msgspec.json.encode(event | {"seq": n}) + b"\n" for n, event in enumerate(events, 1)
        ),
        "session-branch.json": _document(branch),
        **_supplements(runtime),
    }
    listed = [
        {"path": path, "mediaType": _MEDIA_TYPES[path.rpartition(".")[2]], "bytes": len(data)}
        for path, data in contents.items()
    ]
    manifest = {
        "eventCount": len(events),
        "runtimeEventCount": len(runtime),
        "transcriptEventCount": len(conversation),
        "generatedAt": clock.to_iso(now),
        "workspaceDir": "$WORKSPACE_DIR",
        "leafId": branch["leafId"],
        "sourceFiles": {"session": session.key},
        "contents": listed,
    }
    contents = {"manifest.json": _document(common | manifest), **contents}
    files.make_directory(os.path.dirname(target))
    with files.staged_directory(target) as directory:
        for path, data in contents.items():
            with files.create(f"{directory}/{path}") as file:
                file.write(data)
    counts = len(events), len(runtime), len(conversation)
    return Exported(target, os.path.relpath(target, workspace), session_id, *counts, list(contents))


def _target(workspace: str, name: str) -> str:
    root = f"{workspace}/{EXPORTS_DIRECTORY}"
    target = os.path.normpath(os.path.join(root, name))
    is_relative = "\0" not in name and not name.startswith(("/", "~"))
    is_inside = is_relative and target.startswith(f"{root}/")
    if not (is_inside and files.is_within(root, workspace) and files.is_within(target, root)):
        raise InvalidInputError(f"the name of an export must stay inside {EXPORTS_DIRECTORY}")
    if os.path.lexists(target):
        raise InvalidInputError(f"{EXPORTS_DIRECTORY}/{name} exists: choose another name")
    return target


def _document(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _branch(transcript: Transcript) -> Record:
    lines = list(transcript.events.lines_backwards())
    path = [jsontext.decode(_RECORD, lines[distance]) for distance, _ in active_path(lambda: lines)]
    first = jsontext.decode(_RECORD, lines[-1]) if lines else {}
    header = first if first.get("type") == "session" else None
    return {"header": header, "leafId": path[0].get("id") if path else None, "entries": path[::-1]}


def _events(entries: list[Record]) -> Iterator[Record]:
    for entry in entries:
        origin = {
            "source": "transcript",
            "ts": entry.get("timestamp"),
            "entryId": entry.get("id"),
            "parentEntryId": entry.get("parentId"),
        }
        message = entry.get("message")
        if not isinstance(message, dict):
            data = {name: value for name, value in entry.items() if name not in _ENVELOPE_FIELDS}
            kind = f"session.{str(entry.get('type')).removeprefix('session_')}"
            yield origin | {"type": kind, "data": data}
            continue
        role, content = str(message.get("role")), message.get("content")
        kind = _MESSAGE_TYPES.get(role, f"message.{role}")
        yield origin | {"type": kind, "data": {"message": message}}
        for index, block in enumerate(content if isinstance(content, list) else ()):
            if isinstance(block, dict) and block.get("type") == "toolCall":
                call = {
                    "toolCallId": block.get("id"),
                    "name": block.get("name"),
                    "arguments": block.get("arguments"),
                    "assistantEntryId": entry.get("id"),
                    "blockIndex": index,
                }
                yield origin | {"type": "tool.call", "data": call}


def _supplements(runtime: list[Record]) -> dict[str, bytes]:
    if not runtime:
        return {}
    payloads = [
        (str(event.get("type")), event["data"])
        for event in runtime
        if isinstance(event.get("data"), dict)
    ]
    last = dict(payloads)
    compiled = last.get("context.compiled", {})
    system = str(compiled.get("systemPrompt", ""))
    prompts = [data.get("prompt") for kind, data in payloads if kind == "prompt.submitted"]
    artifacts = last.get("model.completed", {}) | last.get("trace.artifacts", {})
    return {
        "metadata.json": _document(last.get("trace.metadata", {})),
        "artifacts.json": _document(artifacts),
        "prompts.json": _document({"system": system, "submittedPrompts": prompts}),
        "system-prompt.txt": system.encode(),
        "tools.json": _document(compiled.get("tools", [])),
    }
