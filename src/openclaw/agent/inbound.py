"""One message from a chat network: admit it, route it, store it and answer it."""

import re
from hashlib import blake2b
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from _fastcore.keys import fold, trim
from openclaw import limits
from openclaw.agent import conversation
from openclaw.agent.draft import Draft
from openclaw.agent.rules import Rules
from openclaw.agent.work import Work
from openclaw.config.settings import SenderId
from openclaw.errors import InvalidInputError, NotAllowedError
from openclaw.sessions.admission import Sender
from openclaw.sessions.commands import Command, Dock, Reset
from openclaw.sessions.entry import Route
from openclaw.sessions.freshness import reset_type
from openclaw.sessions.routing import RESERVED_PARTS, Source, is_direct
from openclaw.sessions.send_policy import may_send

_CHANNEL = re.compile("[a-z0-9][a-z0-9_.-]{0,63}")


class Message(Source, frozen=True, kw_only=True, forbid_unknown_fields=True):
    text: str
    sender_id: SenderId = ""
    idempotency_key: Annotated[str, Meta(max_length=limits.ID_CHARS_MAX)] = ""
    reply: bool = True


class _Answer(Struct, rename="camel"):
    session_key: str
    session_id: str
    is_new: bool
    replies: list[dict[str, Any]]


class Inbound:
    """Checks and routes when it is made; `store` is its job at the agent's desk."""

    def __init__(self, rules: Rules, message: Message) -> None:
        self._rules, self._message = rules, message
        channel, peer = fold(message.channel), message.peer
        if not _CHANNEL.fullmatch(channel):
            raise InvalidInputError("channel must be a name of letters, digits, - _ and .")
        if peer is None or not trim(message.text):
            raise InvalidInputError("a message needs a peer, and text that is not blank")
        peer_id = _checked_id("peer.id", peer.id)
        if len(str(message.thread_id)) > limits.ID_CHARS_MAX:
            raise InvalidInputError(f"threadId has at most {limits.ID_CHARS_MAX} characters")
        self.routed = routed = rules.router.route(message)
        self._kind = "direct" if is_direct(peer) else peer.kind
        self._route = Route(channel, peer_id, routed.account_id, message.thread_id or None)
        if self._kind == "direct":
            # The peer of a DM is its sender, and is what chooses the session.
            self._sender = Sender(channel, routed.account_id, peer_id.lower(), None)
        else:
            self._sender = Sender(
                channel, routed.account_id, fold(str(message.sender_id)), peer_id.lower()
            )
        if not rules.admission.admits(self._sender):
            raise NotAllowedError(
                f"channels.{channel} does not admit this sender", code="SENDER_NOT_ALLOWED"
            )
        self._is_shared = self._kind == "direct" and routed.dm_scope == "main"

    def store(self, work: Work) -> Raw:
        message, key, sender = self._message, self.routed.stored_key, self._sender
        digest = self._digest() if message.idempotency_key else None
        if digest and (answer := work.receipt(digest)):
            return Raw(answer)
        kind = reset_type(key, is_group=self._kind != "direct", is_thread=bool(message.thread_id))
        draft, is_new = conversation.open_fresh(work, self._rules, key, kind, sender.channel)
        session_id = draft.entry.session_id
        command = self._rules.commands.parse(message.text)
        command = command if command and self._may_give(command) else None
        reply: str | None
        if isinstance(command, Dock):
            conversation.note_command(draft, message.text)
            reply, words = self._dock(draft, command.channel), ""
        else:
            reply, words = conversation.take(work, draft, message.text, command)
        if words:
            self._add(draft, words)
        in_place = not isinstance(command, Reset)
        replies = self._deliver(work, draft, reply, in_place=in_place) if reply else []
        self._note_interaction(draft)
        is_new = is_new or draft.entry.session_id != session_id
        answer = msgspec.json.encode(_Answer(key, draft.entry.session_id, is_new, replies))
        if digest:
            work.add_receipt(digest, key, answer)
        return Raw(answer)

    def _digest(self) -> bytes:
        # Networks number messages by chat, so two chats may use the same key.
        route = self._route
        scope = (
            route.channel,
            route.account_id,
            self._kind,
            route.to,
            self._message.idempotency_key,
        )
        return blake2b(msgspec.json.encode(scope), digest_size=16).digest()

    def _add(self, draft: Draft, text: str) -> None:
        fields: dict[str, Any] = {}
        if self._message.idempotency_key:
            fields["idempotencyKey"] = self._message.idempotency_key
        if self._message.sender_id:
            fields["senderId"] = str(self._message.sender_id)
        conversation.add_user_message(draft, text, **fields)

    def _note_interaction(self, draft: Draft) -> None:
        delivery = draft.entry.delivery
        is_known = delivery is not None and delivery.context == self._route
        if is_known or (self._is_shared and not self._rules.admission.may_move_route(self._sender)):
            draft.touch(lastInteractionAt=draft.now)
            return
        origin = {"provider": self._route.channel, "chatType": self._kind}
        moved = {"kind": "external", "context": self._route, "origin": origin}
        draft.touch(lastInteractionAt=draft.now, chatType=self._kind, delivery=moved)

    def _is_owner(self) -> bool:
        sender = self._sender
        return self._rules.router.people.is_owner(sender.channel, sender.id)

    def _may_give(self, command: Command) -> bool:
        if not isinstance(command, Reset | Dock):
            return self._is_owner()
        is_own = self._kind == "direct" and (not self._is_shared or self._is_owner())
        return self._rules.admission.may_command(self._sender, has_own_session=is_own)

    def _dock(self, draft: Draft, channel: str) -> str:
        sender, people = self._sender, self._rules.router.people
        if self._kind != "direct":
            return f"Cannot dock to {channel}: docking works only in a direct chat."
        if (self._docked(draft) or self._route).channel == channel:
            return f"Already docked to {channel}."
        name = people.linked_name(sender.channel, sender.id)
        peer = name and people.peer_on(name, channel)
        if not peer:
            return f"Cannot dock to {channel}: session.identityLinks links you to nobody there."
        draft.touch(
            dockedRoute=Route(channel, peer, self._rules.admission.default_account(channel))
        )
        return f"Docked replies to {channel}."

    def _docked(self, draft: Draft) -> Route | None:
        """In a session that several people share, a dock is for the one who made it."""
        route, people = draft.entry.docked_route, self._rules.router.people
        if route is None:
            return None
        name = people.linked_name(self._sender.channel, self._sender.id)
        is_own = name and name == people.linked_name(route.channel or "", fold(route.to or ""))
        return route if is_own else None

    def _deliver(
        self, work: Work, draft: Draft, text: str, *, in_place: bool
    ) -> list[dict[str, Any]]:
        """The replies for the waiting request. One for another channel goes to the outbox.

        An answer about delivery itself is given `in_place`, whatever the route and the policy.
        """
        route = self._route if in_place else self._docked(draft) or self._route
        policy = self._rules.settings.session.send_policy
        allowed = may_send(policy, draft.key, draft.entry.send_policy, route.channel, self._kind)
        if not (allowed or in_place):
            return []
        if route.channel == self._route.channel:
            return [{"text": text, **msgspec.to_builtins(self._route)}]
        letter = {"sessionKey": draft.key, "text": text, **msgspec.to_builtins(route)}
        work.post(draft.key, msgspec.json.encode(letter))
        return []


def _checked_id(name: str, value: SenderId) -> str:
    text = trim(str(value))
    if not 0 < len(text) <= limits.ID_CHARS_MAX:
        raise InvalidInputError(f"{name} must have 1 to {limits.ID_CHARS_MAX} characters")
    if ":" in text and not RESERVED_PARTS.isdisjoint(text.lower().split(":")):
        raise InvalidInputError(f"{name} must not have `thread` or `unlinked` between colons")
    return text
