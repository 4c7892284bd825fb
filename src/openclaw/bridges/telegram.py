"""Telegram, by long polling. Telegram keeps an update until a later poll has confirmed it."""

import asyncio
import html
import re
from contextlib import suppress
from functools import partial
from typing import Any

from aiogram import Bot, exceptions
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.methods import TelegramMethod
from aiogram.types import Message, User
from aiogram.utils.token import TokenValidationError
from pydantic import ValidationError

from openclaw.bridges import markdown
from openclaw.bridges.network import (
    BadSetupError,
    ChatAddress,
    Incoming,
    Receiver,
    RemoteFile,
    TryLaterError,
    UndeliverableError,
    report,
)
from openclaw.client.bridging import BridgeStart
from openclaw.config import network

HTML = markdown.Dialect(
    partial(html.escape, quote=False),
    {
        "strong": ("<b>", "</b>"),
        "em": ("<i>", "</i>"),
        "s": ("<s>", "</s>"),
        "code": ("<code>", "</code>"),
        "pre": ("<pre>", "</pre>"),
    },
    lambda address, text: f'<a href="{html.escape(address)}">{text}</a>',
    "<blockquote>{}</blockquote>".format,
)
_POLL_SECONDS, _PAUSE_SECONDS_MAX = 25, 30
_ALBUM_SECONDS, _ALBUM_WAITS_MAX = 0.5, 6
_GENERAL_TOPIC = "1"  # Messages in it have no thread id, and one that is sent with it is refused.
# After a week without updates, Telegram numbers them anew from a random start.
_NEAR_OFFSET = 100_000
_BAD_TOKEN = "Telegram does not know its token: get the right one from @BotFather"
_REFUSED_TOKEN = (exceptions.TelegramUnauthorizedError, exceptions.TelegramNotFound)
_TRANSIENT = (exceptions.TelegramAPIError, exceptions.ClientDecodeError)


class _GetUpdates(TelegramMethod[list[dict[str, Any]]]):
    """The library's own method fails a whole batch for one update that it cannot parse."""

    __returning__ = list[dict[str, Any]]
    __api_method__ = "getUpdates"

    offset: int | None
    timeout: int
    allowed_updates: list[str]


class TelegramNetwork:
    text_max = 4000

    def __init__(self, start: BridgeStart) -> None:
        spec = self._spec = start.spec
        # Node's manual warns of a root that ends in the token, and drops that part.
        root = re.sub(r"/bot\d+:[^/]+$", "", spec.api_root)
        session = AiohttpSession(spec.proxy, api=TelegramAPIServer.from_base(root))
        if context := network.tls_context(spec.authorities):
            session._connector_init["ssl"] = context  # The library has no setting for it.
        try:
            self._bot = Bot(spec.tokens[0], session)
        except TokenValidationError:
            raise BadSetupError(_BAD_TOKEN) from None
        is_same_bot = start.imported.get("botId") in (None, str(self._bot.id))
        self._taken_by_node: int = start.imported.get("lastUpdateId", -1) if is_same_bot else -1
        self._unconfirmed: dict[int, asyncio.Future[None]] = {}
        self._offset: int | None = None

    async def probe(self) -> None:
        try:
            await self._bot.get_me()
        except _REFUSED_TOKEN:
            raise BadSetupError(_BAD_TOKEN) from None
        except _TRANSIENT as error:
            raise TryLaterError(_cause(error)) from None

    async def receive(self, receiver: Receiver) -> None:
        pause = 0.5
        while True:
            try:
                me = await self._bot.get_me()
                await self._bot.delete_webhook()  # Telegram gives a bot with one no updates.
                receiver.connected(f"@{me.username}")
                while True:
                    await self._poll(receiver, me)
                    pause = 0.5
            except _REFUSED_TOKEN:
                raise BadSetupError(_BAD_TOKEN) from None
            except _TRANSIENT as error:
                report("disconnected", _cause(error))
                await asyncio.sleep(getattr(error, "retry_after", pause))
                pause = min(2 * pause, _PAUSE_SECONDS_MAX)

    async def _updates(self) -> list[dict[str, Any]]:
        """An album's photos come one by one, so this waits until no more of them do."""
        request = _GetUpdates(
            offset=self._offset, timeout=_POLL_SECONDS, allowed_updates=["message"]
        )
        known = set(self._unconfirmed)
        for _ in range(_ALBUM_WAITS_MAX):
            updates = await self._bot(request, request_timeout=2 * _POLL_SECONDS)
            photos = {u["update_id"] for u in updates if "media_group_id" in u.get("message", ())}
            if photos <= known:
                break
            known |= photos
            await asyncio.sleep(_ALBUM_SECONDS)
        return updates

    async def _poll(self, receiver: Receiver, me: User) -> None:
        updates = {each["update_id"]: each.get("message") for each in await self._updates()}
        jobs = {number: job for number, job in self._unconfirmed.items() if number in updates}
        albums: dict[object, list[int]] = {}
        for number in sorted(updates.keys() - jobs.keys()):
            albums.setdefault((updates[number] or {}).get("media_group_id", number), []).append(
                number
            )
        for numbers in albums.values():
            messages = list(filter(None, (self._message(n, updates[n]) for n in numbers)))
            incoming = self._incoming(messages, me) if messages else None
            job = asyncio.ensure_future(
                receiver.forward(incoming) if incoming else asyncio.sleep(0)
            )
            jobs |= dict.fromkeys(numbers, job)
        self._unconfirmed = jobs
        if jobs:
            # A slow download holds back the confirmation, but not the next poll.
            await asyncio.wait(jobs.values(), timeout=1)
            waiting = (number for number, job in jobs.items() if not job.done() or job.exception())
            self._offset = min(waiting, default=max(jobs) + 1)
        else:
            self._offset = None  # All is confirmed, and the next id may be a lower one.

    def _message(self, update_id: int, fields: dict[str, Any] | None) -> Message | None:
        """Telegram may have added something that the library does not know. That is left out."""
        if not fields or self._taken_by_node - _NEAR_OFFSET < update_id <= self._taken_by_node:
            return None
        try:
            return Message.model_validate(fields)
        except ValidationError as error:
            unknown = {each["loc"][0] for each in error.errors() if each["loc"]}
        if "forward_origin" in unknown:
            fields = fields | {
                "forward_origin": {"type": "hidden_user", "date": 0, "sender_user_name": "someone"}
            }
        with suppress(ValidationError):
            kept = fields.keys() - (unknown - {"forward_origin"})
            return Message.model_validate({name: fields[name] for name in kept})
        report("warning", "a message of a form that aiogram does not know was skipped: upgrade it")
        return None

    def _incoming(self, album: list[Message], me: User) -> Incoming | None:
        message, text = album[0], "\n".join(filter(None, map(_text, album)))
        sender, is_dm = message.from_user, message.chat.type == "private"
        addressee = re.match(r"/\w+@(\w+)", text)
        is_for_another = addressee and addressee[1].lower() != (me.username or "").lower()
        # Someone who writes in the name of a chat comes as a bot of Telegram's own.
        is_bot = sender and sender.is_bot and not (message.sender_chat or self._spec.allows_bots)
        files = [file for each in album for file in self._files(each)]
        if sender is None or is_bot or is_for_another or not (text.strip() or files):
            return None
        thread = str(message.message_thread_id or "") if message.is_topic_message else ""
        author = message.sender_chat or sender
        fields: dict[str, Any] = {
            "senderId": author.id,
            "senderName": author.full_name,
            "wasMentioned": any(_mentions(each, me) for each in album),
        }
        if quoted := _quoted(message):
            is_own = bool(quoted.from_user and quoted.from_user.id == me.id)
            fields["wasMentioned"] |= is_own and self._spec.implicit_mentions.reply_to_bot
            name = quoted.from_user.full_name if quoted.from_user else ""
            fields["replyTo"] = {"id": quoted.message_id, "text": _text(quoted), "senderName": name}
        return Incoming(
            kind="direct" if is_dm else "group",
            chat=ChatAddress(
                str(message.chat.id),
                thread or (_GENERAL_TOPIC if message.chat.is_forum and not is_dm else ""),
            ),
            message_id=str(message.message_id),
            text=re.sub(rf"(?i)^@{me.username}\s+(?=/)", "", text),
            fields=fields,
            files=files,
        )

    def _files(self, message: Message) -> list[RemoteFile]:
        kinds = ("document", "voice", "audio", "video", "video_note")
        found = [(kind, getattr(message, kind)) for kind in kinds]
        found.append(("photo.jpg", message.photo and message.photo[-1]))
        return [
            RemoteFile(
                getattr(file, "file_name", None) or name,
                getattr(file, "mime_type", None),
                file.file_size or 0,
                partial(self._download, file.file_id),
            )
            for name, file in found
            if file
        ]

    async def _download(self, file_id: str) -> bytes:
        downloaded = await self._bot.download(file_id)
        assert downloaded
        return downloaded.read()

    async def send(self, chat: ChatAddress, text: str, nonce: str) -> None:
        thread = None if chat.thread == _GENERAL_TOPIC else _number(chat.thread)
        send = partial(
            self._bot.send_message, _number(chat.to) or chat.to, message_thread_id=thread
        )
        try:
            try:
                await send(text=markdown.render(text, HTML), parse_mode="HTML")
            except exceptions.TelegramBadRequest as error:
                if not re.search("(?i)parse|too long|empty|url", error.message):
                    raise
                await send(text=text)
        except exceptions.TelegramRetryAfter as error:
            raise TryLaterError("the rate limit", error.retry_after) from None
        except (
            exceptions.TelegramBadRequest,
            exceptions.TelegramForbiddenError,
            exceptions.TelegramMigrateToChat,
        ) as error:
            raise UndeliverableError(error.message) from None
        except _TRANSIENT as error:
            raise TryLaterError(_cause(error)) from None

    async def show_typing(self, chat: ChatAddress, message_id: str) -> None:
        await self._bot.send_chat_action(
            int(chat.to), "typing", message_thread_id=_number(chat.thread)
        )


connect = TelegramNetwork


def _number(text: str) -> int | None:
    """Node may give a DM's topic as `chat:topic`."""
    last = text.rpartition(":")[2]
    return int(last) if re.fullmatch(r"-?\d+", last, re.ASCII) else None


def _cause(error: Exception) -> str:
    if isinstance(error, exceptions.TelegramConflictError):
        return "another program reads this bot's updates: stop it, or set bridge to false"
    return f"Telegram cannot be reached ({type(error).__name__})"


def _text(message: Message) -> str:
    if message.sticker:
        return f"[sticker {message.sticker.emoji or ''}]"
    if place := message.location:
        return f"[location {place.latitude}, {place.longitude}]"
    if contact := message.contact:
        return f"[contact {contact.first_name} {contact.phone_number}]"
    if message.poll:
        return f"[poll] {message.poll.question}"
    entities = message.entities or message.caption_entities or ()
    links = (f"[link {each.url}]" for each in entities if each.type == "text_link")
    text = "\n".join(filter(None, [message.text or message.caption, *links]))
    # Forwarded words are not the sender's own, and no command of theirs.
    return f"[forwarded]\n{text}" if message.forward_origin and text else text


def _quoted(message: Message) -> Message | None:
    """Every message in a topic counts as a reply to the one that opened it."""
    quoted = message.reply_to_message
    return None if quoted is None or quoted.forum_topic_created else quoted


def _mentions(message: Message, me: User) -> bool:
    entities = message.entities or message.caption_entities or ()
    return bool(
        re.search(rf"(?i)(?:(?<!\w)|^/\w+)@{me.username}(?!\w)", _text(message))
        or any(each.user and each.user.id == me.id for each in entities)
    )
