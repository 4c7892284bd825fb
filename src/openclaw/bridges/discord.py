"""Discord, through its gateway. After a new session, its chats are read for what was missed."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import aiohttp
import discord
from discord.gateway import DiscordWebSocket
from discord.http import Route
from discord.utils import snowflake_time
from yarl import URL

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

_BAD_TOKEN = "Discord does not know its token: get the right one from the Developer Portal"
_UNREACHABLE = (aiohttp.ClientError, OSError, discord.HTTPException, discord.RateLimited)
_NO_ACCESS = (discord.NotFound, discord.Forbidden, UndeliverableError)
_WRITTEN = (discord.MessageType.default, discord.MessageType.reply)


class DiscordNetwork(discord.Client):
    text_max = 2000

    def __init__(self, start: BridgeStart) -> None:
        spec = self._spec = start.spec
        intents = discord.Intents(guilds=True, messages=True, message_content=True)
        connector = aiohttp.TCPConnector(ssl=network.tls_context(spec.authorities) or True, limit=0)
        # Whatever a reply's text looks like, it notifies no user, no role and not everyone.
        super().__init__(
            intents=intents,
            allowed_mentions=discord.AllowedMentions.none(),
            connector=connector,
            proxy=spec.proxy,
            max_messages=None,
            guild_ready_timeout=0.5,
        )
        Route.BASE = re.sub(r"(/api(/v\d+)?)?$", "/api/v10", spec.api_root, count=1)
        self._chats: dict[str, Any] = {}
        self._authors: dict[tuple[int, int], Any] = {}  # by guild and user, during a catch-up
        self._known_chats = start.known_chats
        self._in_order = asyncio.Lock()
        self._has_caught_up = asyncio.Event()

    async def probe(self) -> None:
        try:
            await self.http.request(Route("GET", "/users/@me"))
        except discord.HTTPException as error:
            raise TryLaterError(
                _BAD_TOKEN if error.status == 401 else f"Discord answers {error.status}"
            ) from None

    async def receive(self, receiver: Receiver) -> None:
        self._receiver = receiver
        try:
            await self.login(self._spec.tokens[0].removeprefix("Bot "))
            DiscordWebSocket.DEFAULT_GATEWAY = URL((await self.http.get_bot_gateway())[1])
            await self.connect()
        except discord.LoginFailure:
            raise BadSetupError(_BAD_TOKEN) from None
        except discord.PrivilegedIntentsRequired:
            raise BadSetupError(
                "turn on the Message Content intent in the Developer Portal"
            ) from None
        except discord.ConnectionClosed as error:
            raise (
                BadSetupError(_BAD_TOKEN) if error.code == 4004 else TryLaterError(str(error))
            ) from None
        except _UNREACHABLE as error:
            raise TryLaterError(f"Discord cannot be reached ({type(error).__name__})") from None

    async def on_connect(self) -> None:
        self._has_caught_up.clear()

    async def on_disconnect(self) -> None:
        report("disconnected")

    async def on_resumed(self) -> None:
        self._receiver.connected(str(self.user))

    async def on_ready(self) -> None:
        self._receiver.connected(str(self.user))
        known, self._known_chats = self._known_chats, []
        try:
            for each in known:
                with suppress(*_NO_ACCESS):
                    chat = await self._destination(ChatAddress(each.to, each.thread))
                    self._receiver.note_seen(str(chat.id), each.at / 1000)
            gap = self._receiver.begin_catch_up()
            for chat_id, last in gap.recent.items():
                await self._catch_up(chat_id, last)
        finally:
            self._has_caught_up.set()
        # These may be many, and few have anything for the bot, so live messages do not wait.
        for chat_id in dict.fromkeys([*gap.quiet, *self._written_in_guilds(gap.since)]):
            if chat_id not in gap.recent:
                await self._catch_up(chat_id, gap.since)
        self._authors.clear()
        self._receiver.end_catch_up()

    def _written_in_guilds(self, since: float) -> Iterator[str]:
        """Discord lists a guild's channels and active threads, but no DMs."""
        for guild in self.guilds:
            for chat in (*guild.channels, *guild.threads):
                latest = getattr(chat, "last_message_id", None)
                if latest and snowflake_time(latest).timestamp() > since:
                    yield str(chat.id)

    async def _catch_up(self, chat_id: str, since: float) -> None:
        with suppress(*_NO_ACCESS):
            chat = await self._channel(int(chat_id))
            # The library rounds down, so a float error would fetch the last seen message again.
            after = datetime.fromtimestamp(since + 0.0005, UTC)
            if isinstance(chat, discord.abc.Messageable):
                async for message in chat.history(limit=None, after=after):
                    await self._forward(message, is_from_history=True)

    async def on_message(self, message: discord.Message) -> None:
        async with self._in_order:
            await self._has_caught_up.wait()
            await self._forward(message)

    async def on_error(self, event_method: str, /, *args: Any, **kwargs: Any) -> None:
        """Ending the process makes the gateway start it again, and then it fetches what it lost."""
        report("warning", f"{event_method} has failed")
        await self.close()

    async def _channel(self, chat_id: int) -> Any:
        return self.get_channel(chat_id) or await self.fetch_channel(chat_id)

    async def _member(self, guild: discord.Guild, user: discord.User) -> Any:
        if (name := (guild.id, user.id)) not in self._authors:
            with suppress(discord.NotFound):
                self._authors[name] = await guild.fetch_member(user.id)
        return self._authors.setdefault(name, user)

    async def _forward(self, message: discord.Message, *, is_from_history: bool = False) -> None:
        author, me, chat = message.author, self.user, message.channel
        assert me
        if (
            author.id == me.id
            or (author.bot and not self._spec.allows_bots)
            or message.type not in _WRITTEN
        ):
            return
        if isinstance(chat, discord.PartialMessageable):
            chat = await self._channel(chat.id)
        quoted = message.reference and message.reference.resolved
        quoted = quoted if isinstance(quoted, discord.Message) else None
        own_role = message.guild and message.guild.self_role
        is_reply = bool(quoted and quoted.author.id == me.id)
        # A reply may put the bot among the mentions without naming it.
        is_named = f"{me.id}>" in message.content or own_role in message.role_mentions
        is_mentioned = is_named or (is_reply and self._spec.implicit_mentions.reply_to_bot)
        names_another = bool(message.mentions or message.role_mentions) and not is_mentioned
        text = re.sub(
            rf"^\s*<@(?:!?{me.id}|&{own_role and own_role.id})>\s*(?=\S)", "", message.content
        )
        text = "\n".join(
            [
                text,
                *(f"[forwarded]\n{each.content}" for each in message.message_snapshots),
                *(f"[sticker {each.name}]" for each in message.stickers),
            ]
        )
        if not (text.strip() or message.attachments):
            return
        fields: dict[str, Any] = {
            "senderId": str(author.id),
            "senderName": author.display_name,
            "wasMentioned": is_mentioned,
        }
        if message.guild:
            if is_from_history and not isinstance(author, discord.Member):  # It lacks the roles.
                author = await self._member(message.guild, author)
            roles = author.roles if isinstance(author, discord.Member) else ()
            fields |= {
                "guildId": str(message.guild.id),
                "memberRoleIds": [str(role.id) for role in roles],
            }
            fields["reply"] = not (names_another and self._spec.ignores_other_mentions)
        if isinstance(chat, discord.Thread):
            fields["parentPeer"] = {"kind": "channel", "id": str(chat.parent_id)}
        if quoted:
            fields["replyTo"] = {
                "id": str(quoted.id),
                "text": quoted.content,
                "senderName": quoted.author.display_name,
            }
        private = "group" if isinstance(chat, discord.GroupChannel) else "direct"
        kind = "channel" if message.guild else private
        address = ChatAddress(str(author.id if kind == "direct" else chat.id))
        self._chats[address.to] = chat
        files = [
            RemoteFile(each.filename, each.content_type, each.size, each.read)
            for each in message.attachments
        ]
        self._receiver.forward(
            Incoming(
                kind=kind,
                chat=address,
                message_id=str(message.id),
                text=text.strip(),
                fields=fields,
                files=files,
                history_id=str(chat.id),
                at=message.created_at.timestamp(),
            )
        )

    async def _destination(self, chat: ChatAddress) -> Any:
        """An id is a channel's or a user's, and no id is both."""
        name = (chat.thread or chat.to).rpartition(":")[2]
        if not name.isdecimal():
            raise UndeliverableError("its recipient is no Discord id")
        if name not in self._chats:
            try:
                self._chats[name] = await self._channel(int(name))
            except discord.NotFound:
                self._chats[name] = await self._open_dm(int(name))
        return self._chats[name]

    async def _open_dm(self, user_id: int) -> discord.DMChannel:
        try:
            return await self.create_dm(discord.Object(user_id))
        except discord.HTTPException as error:
            raise (UndeliverableError(str(error)) if error.status == 400 else error) from None

    async def send(self, chat: ChatAddress, text: str, nonce: str) -> None:
        """The library waits out a rate limit. Discord drops a repeat that has the same nonce."""
        try:
            destination = await self._destination(chat)
            if not isinstance(destination, discord.abc.Messageable):
                raise UndeliverableError("its channel takes no messages")
            await destination.send(text, nonce=nonce)
        except _UNREACHABLE as error:
            if getattr(error, "status", 0) in (400, 403, 404):
                raise UndeliverableError(str(error)) from None
            raise TryLaterError(f"Discord cannot be reached ({type(error).__name__})") from None

    async def show_typing(self, chat: ChatAddress, message_id: str) -> None:
        await (await self._destination(chat)).typing()


connect = DiscordNetwork
