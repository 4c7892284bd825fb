"""Messages that come from a client, the OpenAI endpoint or a webhook, and from no chat network."""

from collections.abc import Callable
from hashlib import blake2b
from itertools import takewhile
from typing import Any

import msgspec

from _fastcore.keys import trim
from openclaw.engine import commands, delivery, messages, queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.inbound import slash
from openclaw.engine.notifications import chat_message
from openclaw.engine.run_requests import CLIENT_CHANNEL, RunRequest, RunResult
from openclaw.engine.uploads import NO_FILES, ReceivedFiles
from openclaw.errors import InvalidInputError, NotFoundError
from openclaw.sessions.attachments import media_of
from openclaw.sessions.entry import Route
from openclaw.sessions.events import LOCAL_SENDER, RETRIED, active_path, is_failure
from openclaw.sessions.freshness import reset_type
from openclaw.sessions.keys import stored_key
from openclaw.sessions.slash_commands import DockCommand, ResetCommand, SendCommand
from openclaw.store.types import MediaFile


def accept_message(
    batch: WriteBatch,
    key: str,
    request: RunRequest,
    require_admin: Callable[[], None],
    *,
    deliver: bool = False,
    received: ReceivedFiles = NO_FILES,
) -> str | None:
    """Accept a message or a slash command. Return the reply, unless a run is to produce it."""
    if not (trim(request.text) or received.files):
        raise InvalidInputError("message cannot be blank")
    command = batch.rules.commands.parse(request.text)
    is_for_admins = slash.is_export(command) or slash.changes_model(command)
    if is_for_admins or isinstance(command, ResetCommand | SendCommand):
        require_admin()
    draft, _ = commands.open_fresh(batch, key, reset_type(key), CLIENT_CHANNEL, request.agent_id)
    if not isinstance(command, SendCommand):
        commands.refuse_unless_may_send(batch, draft)
    if deliver:
        request.route = delivery.completed(batch.rules, request.route or Route(), draft)
        if request.route is None:
            raise InvalidInputError(
                f"no such chat has written to {key}, so deliver needs a channel and a peer"
            )
    request.is_private = delivery.is_private(batch.rules, draft, request.route)
    request.fields = {"idempotencyKey": f"{request.run_id}:user", **received.fields()}
    command = None if isinstance(command, DockCommand) else command
    if command is None or slash.leaves_message(command):
        batch.add_media(key, received.files)
    reply = slash.execute_or_queue(batch, draft, request, command)
    draft.touch(lastInteractionAt=batch.now)
    if reply:
        message = messages.assistant(reply, batch.now)
        batch.notifications.append(chat_message(key, request.run_id, message))
    return reply


def accept_retry(batch: WriteBatch, key: str, request: RunRequest) -> None:
    """Ask the model again for a turn that has failed. Its message is not stored a second time."""
    if (draft := batch.find(key)) is None:
        raise NotFoundError(f"there is no session {key}")
    commands.refuse_if_archived(draft)
    commands.refuse_if_running(key, draft.is_running)
    commands.refuse_unless_may_send(batch, draft)
    path = (event for _, event in active_path(draft.events().lines_backwards))
    last = next((event for event in path if event.is_message or is_failure(event)), None)
    question = next((e for e in path if e.parsed_message().get("role") == "user"), None)
    if not (last and question and is_failure(last)):
        raise InvalidInputError(f"the last turn of {key} has not failed")
    if question.sender != LOCAL_SENDER:  # That turn had its sender's rights, and went to a chat.
        raise InvalidInputError("this message came from a chat: its sender can send it again")
    request.is_continuation = True
    request.is_private = delivery.is_private(batch.rules, draft, None)
    draft.add_event("custom", customType=RETRIED, data={"runId": request.run_id})
    queue.submit(batch, draft, request)


def accept_once(
    batch: WriteBatch, key: str, request: RunRequest, take: Callable[[WriteBatch], str | None]
) -> bool:
    """Call `take`, or return False if the session has already accepted this run id."""
    request.receipt = blake2b(f"{key}\n{request.run_id}".encode(), digest_size=16).digest()
    if batch.receipt(request.receipt, key):
        return False
    reply = take(batch)
    # A retry gets this result, until the end of the run replaces the receipt.
    result = RunResult(status="ok", text=reply) if reply else RunResult(status="aborted")
    batch.add_receipt(request.receipt, key, msgspec.json.encode(result))
    return True


def accept_completion(
    batch: WriteBatch,
    key: str,
    request: RunRequest,
    earlier: list[dict[str, Any]],
    files: list[MediaFile],
) -> None:
    """An OpenAI client sends its whole history, and `earlier` is all but the user's new message.

    A new session takes all of that. Another takes only what follows the last answer.
    """
    draft, is_new = commands.open_fresh(batch, key, "direct", CLIENT_CHANNEL)
    latest = list(takewhile(lambda each: each["role"] != "assistant", reversed(earlier)))
    if latest:
        commands.refuse_if_running(key, draft.is_running)
    is_empty = is_new or not (draft.has_messages or draft.is_running)
    taken = earlier if is_empty else latest[::-1]
    draft.add_messages(taken)
    named = {each.name for message in (*taken, request.fields) for each in media_of(message)}
    batch.add_media(key, [each for each in files if each.name in named])
    request.is_private = delivery.is_private(batch.rules, draft, None)
    queue.submit(batch, draft, request)
    draft.touch(lastInteractionAt=batch.now)


def accept_hook(batch: WriteBatch, key: str, request: RunRequest, digest: bytes) -> None:
    """Queue a webhook's message, unless one with the same non-empty `digest` came before."""
    if digest and batch.receipt(digest, request.run_id):
        return
    if request.route:
        main = stored_key(batch.rules.settings, "main", request.agent_id)
        request.route = delivery.completed(batch.rules, request.route, batch.peek(main))
    queue.submit(batch, commands.open_session(batch, key)[0], request)
    if digest:
        batch.add_receipt(digest, key, b"{}")
