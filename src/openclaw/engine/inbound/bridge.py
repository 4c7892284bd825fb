"""One message from a chat network: admit it, route it, store it and answer it."""

from hashlib import blake2b
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from _fastcore.ids import new_id
from _fastcore.keys import fold, trim
from openclaw import limits
from openclaw.config.channels import SenderId
from openclaw.engine import commands, delivery, messages
from openclaw.engine.batch import WriteBatch
from openclaw.engine.draft import SessionDraft
from openclaw.engine.inbound import slash
from openclaw.engine.inbound.senders import refuse_unless_paired, route_sender
from openclaw.engine.notifications import SessionChanged
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import RunRequest, RunResult, decode_result
from openclaw.engine.uploads import NO_FILES, ReceivedFiles, Upload
from openclaw.errors import InvalidInputError
from openclaw.sessions.entry import Route
from openclaw.sessions.routing import MessageSource
from openclaw.sessions.slash_commands import Command, DockCommand, NamedCommand, SendCommand

_Id = Annotated[str, Meta(max_length=limits.ID_CHARS_MAX)]


class Quotation(Struct, rename="camel", frozen=True):
    id: _Id | int = ""
    text: str = ""
    sender_name: _Id = ""


class InboundMessage(MessageSource, frozen=True, kw_only=True, forbid_unknown_fields=True):
    text: str = ""
    sender_id: SenderId = ""
    sender_name: _Id = ""
    was_mentioned: bool = False
    message_id: _Id | int = ""
    reply_to: Quotation | None = None
    attachments: tuple[Upload, ...] = ()
    idempotency_key: _Id = ""
    reply: bool = True
    wait: bool = True  # If false, the answer comes at once, and every reply goes to the outbox.
    dry_run: bool = False


class StoredInbound(Struct, gc=False):
    key: str
    run_id: str  # The id of the message's turn, if it has one.
    initial: RunResult
    is_repeat: bool = False
    has_run: bool = False

    def answer(self, result: RunResult | None = None) -> dict[str, Any]:
        result = result or self.initial
        return {
            "sessionKey": self.key,
            "sessionId": result.session_id,
            "isNew": self.initial.is_new,
            "replies": result.replies,
        }

    def receipt(self) -> dict[str, Any]:
        """The answer for a bridge that does not wait. It has a `runId` if a turn is under way."""
        return self.answer() | {"replies": []} | ({"runId": self.run_id} if self.has_run else {})


class Inbound:
    """The constructor checks and routes a message. `store` is the job for the agent's writer."""

    __slots__ = ("_files", "_from", "_message", "_rules", "agent_id", "key")

    def __init__(self, rules: Rules, message: InboundMessage) -> None:
        if not (trim(message.text) or message.attachments or message.dry_run):
            raise InvalidInputError("a message needs text that is not blank, or an attachment")
        self._rules, self._message = rules, message
        self._from = route_sender(rules, message, message.sender_id)
        self.agent_id, self.key = self._from.agent_id, self._from.key
        self._files = ReceivedFiles(message.attachments) if message.attachments else NO_FILES

    @property
    def needs_approval(self) -> bool:
        return self._from.access.needs_approval

    def check(self) -> None:
        refuse_unless_paired(self._rules, self._from)

    def is_addressed(self, activation: str | None) -> bool:
        """Whether the message is to get a turn. `activation` is the session's own setting."""
        message, source = self._message, self._from
        needs_mention = source.access.needs_mention
        if activation and source.kind != "direct":
            needs_mention = activation == "mention"
        if not (message.reply and needs_mention) or message.was_mentioned:
            return message.reply
        rules = self._rules.admission.rules_of(source.sender.channel, source.sender.account)
        return self._rules.mentions.match(
            message.text, self.agent_id, rules, source.sender.group or ""
        )

    def store(self, batch: WriteBatch) -> StoredInbound:
        message, key, sender = self._message, self.key, self._from.sender
        if self._from.access.needs_approval:
            self.check()
        digest = self._digest() if message.idempotency_key else b""
        if digest and (stored := batch.receipt(digest, key)):
            return StoredInbound(key, digest.hex(), decode_result(stored), True)
        kind = self._from.reset_type
        draft, is_new = commands.open_fresh(batch, key, kind, sender.channel)
        session_id, request = draft.entry.session_id, self._request(draft, digest, is_new=is_new)
        command = self._rules.commands.parse(message.text)
        if (
            isinstance(command, NamedCommand)
            and command.is_bare
            and request.kind == "note"
            and message.reply
        ):
            command = None  # A bare word that lacks a needed mention is said to someone else.
        if command and not self._may_give(command):
            # A command from a sender who may not give it gets no answer, not even from the model.
            if not (isinstance(command, NamedCommand) and command.is_bare):
                request.kind = "note"
            command = None
        elif command and message.reply:
            request.kind = "turn"  # A command needs no mention.
        if self._files.files and (command is None or slash.leaves_message(command)):
            batch.add_media(key, self._files.files)
        reply: str | None
        if isinstance(command, DockCommand):
            slash.note_command(draft, request)
            reply = self._dock(draft, command.channel)
        else:
            reply = slash.execute_or_queue(batch, draft, request, command)
        self._note_interaction(draft)
        if request.is_private:
            self._rules.record_owner(batch.store)
        replies = self._deliver(batch, draft, reply, command) if reply else []
        if request.kind == "note" and not is_new:  # No turn will announce this change.
            batch.notifications.append(SessionChanged(draft.row(), "message"))
        current_id = draft.entry.session_id
        is_new = is_new or current_id != session_id
        initial = RunResult(status="ok", session_id=current_id, is_new=is_new, replies=replies)
        if digest:
            batch.add_receipt(digest, key, msgspec.json.encode(initial))
        return StoredInbound(
            key, request.run_id, initial, has_run=request.kind != "note" and not reply
        )

    def _request(self, draft: SessionDraft, digest: bytes, *, is_new: bool) -> RunRequest:
        message, route = self._message, self._reply_route(draft)
        fields: dict[str, Any] = (
            {"idempotencyKey": message.idempotency_key} if message.idempotency_key else {}
        )
        if message.sender_id and self._from.kind != "direct":
            fields["senderId"] = str(message.sender_id)
        if message.sender_name and self._from.kind != "direct":
            fields["senderName"] = message.sender_name
        if message.message_id or message.reply_to or self._files.facts:
            fields["__openclaw"] = self._extra_fields()
        return RunRequest(
            run_id=digest.hex() or (new_id() if message.reply or "/" in message.text else ""),
            agent_id=self.agent_id,
            text=message.text,
            kind="turn" if self.is_addressed(draft.entry.group_activation) else "note",
            instructions=self._from.access.system_prompt,
            sender=self._from.author,
            fields=fields,
            is_private=self._from.kind == "direct" and self._from.is_owner,
            route=route,
            is_awaited=message.wait and route is self._from.route,
            is_uncapped=not message.wait,
            receipt=digest,
            is_new=is_new,
        )

    def _extra_fields(self) -> dict[str, Any]:
        """These have the names that Node gives them."""
        message, extra = self._message, dict[str, Any](self._files.fields().get("__openclaw", {}))
        if message.message_id:
            extra["transport"] = {
                "channel": self._from.route.channel,
                "messageId": str(message.message_id),
            }
        if quoted := message.reply_to:
            text = quoted.text[: limits.QUOTATION_CHARS_MAX]
            extra["replyToId"] = str(quoted.id)
            extra["replyToPreview"] = {"text": text, "senderLabel": quoted.sender_name}
        return extra

    def _reply_route(self, draft: SessionDraft) -> Route:
        docked = draft.entry.docked_route and self._docked(draft)
        return docked if docked and docked.channel != self._from.route.channel else self._from.route

    def _digest(self) -> bytes:
        # Networks number messages by chat, so two chats may use the same key.
        route, idempotency_key = self._from.route, self._message.idempotency_key
        scope = route.channel, route.account_id, self._from.kind, route.to, idempotency_key
        return blake2b(msgspec.json.encode(scope), digest_size=16).digest()

    def _note_interaction(self, draft: SessionDraft) -> None:
        source, delivery = self._from, draft.entry.delivery
        if draft.entry.chat_type != source.kind:  # The send policy depends on the chat type.
            draft.change(chatType=source.kind)
        draft.note_interaction()
        if delivery is not None and delivery.context == source.route:
            return
        if not source.is_shared or self._rules.admission.may_move_route(source.sender):
            origin = {"provider": source.route.channel, "chatType": source.kind}
            draft.change(delivery={"kind": "external", "context": source.route, "origin": origin})

    def _may_give(self, command: Command) -> bool:
        source, admission = self._from, self._rules.admission
        if slash.is_for_the_owner(command):
            return source.is_owner and admission.may_command(
                source.sender, source.access, has_own_session=True
            )
        is_own = source.kind == "direct" and (not source.is_shared or source.is_owner)
        return admission.may_command(source.sender, source.access, has_own_session=is_own)

    def _dock(self, draft: SessionDraft, channel: str) -> str:
        sender, people = self._from.sender, self._rules.router.people
        if self._from.kind != "direct":
            return f"Cannot dock to {channel}: docking works only in a direct chat."
        if (self._docked(draft) or self._from.route).channel == channel:
            return f"Already docked to {channel}."
        name = people.linked_name(sender.channel, sender.id)
        peer = name and people.peer_on(name, channel)
        if not peer:
            return f"Cannot dock to {channel}: session.identityLinks links you to nobody there."
        account = self._rules.admission.default_account(channel)
        draft.touch(dockedRoute=Route(channel, peer, account))
        return f"Docked replies to {channel}."

    def _docked(self, draft: SessionDraft) -> Route | None:
        """In a session that several people share, a dock applies only to the person who made it."""
        route, people = draft.entry.docked_route, self._rules.router.people
        if route is None:
            return None
        name = people.linked_name(self._from.sender.channel, self._from.sender.id)
        is_own = name and name == people.linked_name(route.channel or "", fold(route.to or ""))
        return route if is_own else None

    def _deliver(
        self, batch: WriteBatch, draft: SessionDraft, text: str, command: Command | None
    ) -> list[dict[str, Any]]:
        """Return the replies for the waiting request. One for another channel goes to the outbox.

        A change of the dock or of the send policy is always answered in the sender's chat.
        """
        in_place = isinstance(command, DockCommand | SendCommand)
        route = self._from.route if in_place else self._reply_route(draft)
        if not (in_place or delivery.may_reply(self._rules, draft, route.channel)):
            return []
        if route is self._from.route and self._message.wait:
            return [messages.reply(text, route)]
        batch.post(draft.key, text, route)
        return []
