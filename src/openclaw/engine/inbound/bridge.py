"""One message from a chat network: admit it, route it, store it and answer it."""

from hashlib import blake2b
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from _fastcore.keys import fold, trim
from openclaw import limits
from openclaw.config.settings import SenderId
from openclaw.engine import conversation, messages
from openclaw.engine.batch import Work
from openclaw.engine.draft import Draft
from openclaw.engine.inbound.senders import provenance_of
from openclaw.engine.notifications import Changed
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import Ending, Ticket, decode_ending
from openclaw.errors import InvalidInputError
from openclaw.sessions.entry import Route
from openclaw.sessions.lifecycle import new_id
from openclaw.sessions.routing import Source
from openclaw.sessions.slash_commands import Ask, Command, Dock, Send


class Message(Source, frozen=True, kw_only=True, forbid_unknown_fields=True):
    text: str
    sender_id: SenderId = ""
    idempotency_key: Annotated[str, Meta(max_length=limits.ID_CHARS_MAX)] = ""
    reply: bool = True


class Taken(Struct, gc=False):
    key: str
    run_id: str  # of its turn, if it has one
    so_far: Ending
    is_repeat: bool = False

    def answer(self, ending: Ending | None = None) -> dict[str, Any]:
        ending = ending or self.so_far
        return {
            "sessionKey": self.key,
            "sessionId": ending.session_id,
            "isNew": self.so_far.is_new,
            "replies": ending.replies,
        }


class Inbound:
    """Checks and routes when it is made; `store` is its job at the agent's desk."""

    __slots__ = ("_from", "_message", "_rules", "routed")

    def __init__(self, rules: Rules, message: Message) -> None:
        if not trim(message.text):
            raise InvalidInputError("a message needs text that is not blank")
        self._rules, self._message = rules, message
        self._from = provenance_of(rules, message, message.sender_id)
        self.routed = self._from.routed

    def store(self, work: Work) -> Taken:
        message, key, sender = self._message, self.routed.stored_key, self._from.sender
        digest = self._digest() if message.idempotency_key else b""
        if digest and (stored := work.receipt(digest, key)):
            return Taken(key, digest.hex(), decode_ending(stored), True)
        kind = self._from.reset_type
        draft, is_new = conversation.open_fresh(work, self._rules, key, kind, sender.channel)
        session_id, ticket = draft.entry.session_id, self._ticket(draft, digest, is_new=is_new)
        command = self._rules.commands.parse(message.text)
        if command and not self._may_give(command):
            # Someone else's command gets no answer, from the model either.
            ticket.kind = ticket.kind if isinstance(command, Ask) and command.is_bare else "note"
            command = None
        reply: str | None
        if isinstance(command, Dock):
            conversation.note_command(draft, message.text)
            reply = self._dock(draft, command.channel)
        else:
            reply = conversation.take(work, self._rules, draft, ticket, command)
        in_place = isinstance(command, Dock | Send)
        self._note_interaction(draft)
        replies = self._deliver(work, draft, reply, in_place=in_place) if reply else []
        if ticket.kind == "note" and not is_new:  # no turn will tell of it
            work.news.append(Changed(draft.row(), "message"))
        is_new = is_new or draft.entry.session_id != session_id
        so_far = Ending(
            status="ok", session_id=draft.entry.session_id, is_new=is_new, replies=replies
        )
        if digest:
            work.add_receipt(digest, key, msgspec.json.encode(so_far))
        return Taken(key, ticket.run_id, so_far)

    def _ticket(self, draft: Draft, digest: bytes, *, is_new: bool) -> Ticket:
        message, route = self._message, self._reply_route(draft)
        fields = {"idempotencyKey": message.idempotency_key} if message.idempotency_key else {}
        if message.sender_id and self._from.kind != "direct":
            fields["senderId"] = str(message.sender_id)
        return Ticket(
            run_id=digest.hex() or (new_id() if message.reply or "/" in message.text else ""),
            agent_id=self.routed.agent_id,
            text=message.text,
            kind="turn" if message.reply else "note",
            fields=fields,
            is_private=self._from.kind == "direct" and self._from.is_owner,
            route=route,
            is_awaited=route is self._from.route,
            receipt=digest,
            is_new=is_new,
        )

    def _reply_route(self, draft: Draft) -> Route:
        docked = self._docked(draft)
        return docked if docked and docked.channel != self._from.route.channel else self._from.route

    def _digest(self) -> bytes:
        # Networks number messages by chat, so two chats may use the same key.
        route = self._from.route
        scope = (
            route.channel,
            route.account_id,
            self._from.kind,
            route.to,
            self._message.idempotency_key,
        )
        return blake2b(msgspec.json.encode(scope), digest_size=16).digest()

    def _note_interaction(self, draft: Draft) -> None:
        if draft.entry.chat_type != self._from.kind:  # the send policy goes by it
            draft.change(chatType=self._from.kind)
        delivery = draft.entry.delivery
        is_known = delivery is not None and delivery.context == self._from.route
        if is_known or (
            self._from.is_shared and not self._rules.admission.may_move_route(self._from.sender)
        ):
            draft.touch(lastInteractionAt=draft.now)
            return
        origin = {"provider": self._from.route.channel, "chatType": self._from.kind}
        moved = {"kind": "external", "context": self._from.route, "origin": origin}
        draft.touch(lastInteractionAt=draft.now, delivery=moved)

    def _may_give(self, command: Command) -> bool:
        if isinstance(command, Send) or (
            isinstance(command, Ask) and command.name == "export-trajectory"
        ):
            return self._from.is_owner and self._rules.admission.may_command(
                self._from.sender, has_own_session=True
            )
        is_own = self._from.kind == "direct" and (not self._from.is_shared or self._from.is_owner)
        return self._rules.admission.may_command(self._from.sender, has_own_session=is_own)

    def _dock(self, draft: Draft, channel: str) -> str:
        sender, people = self._from.sender, self._rules.router.people
        if self._from.kind != "direct":
            return f"Cannot dock to {channel}: docking works only in a direct chat."
        if (self._docked(draft) or self._from.route).channel == channel:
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
        name = people.linked_name(self._from.sender.channel, self._from.sender.id)
        is_own = name and name == people.linked_name(route.channel or "", fold(route.to or ""))
        return route if is_own else None

    def _deliver(
        self, work: Work, draft: Draft, text: str, *, in_place: bool
    ) -> list[dict[str, Any]]:
        """The replies for the waiting request. One for another channel goes to the outbox.

        An answer about delivery itself is given `in_place`, whatever the route and the policy.
        """
        route = self._from.route if in_place else self._reply_route(draft)
        if not (in_place or conversation.may_reply(self._rules, draft, route.channel)):
            return []
        if route is self._from.route:
            return [messages.reply(text, route)]
        work.post(draft.key, messages.letter(draft.key, text, route))
        return []
