"""Slack, in Socket Mode. After each connection, its chats are read for what was missed."""

import asyncio
import html
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse
from slack_sdk.web.async_client import AsyncWebClient

from openclaw.bridges import markdown
from openclaw.bridges.network import (
    BadSetupError,
    ChatAddress,
    Gap,
    Incoming,
    Receiver,
    RemoteFile,
    TryLaterError,
    UndeliverableError,
    report,
)
from openclaw.bridges.queues import ChatQueues
from openclaw.client.bridging import BridgeStart
from openclaw.config import network

Event = dict[str, Any]
_escape = partial(html.escape, quote=False)  # Without < and >, no text can notify anyone.
MRKDWN = markdown.Dialect(
    _escape,
    {
        "strong": ("*", "*"),
        "em": ("_", "_"),
        "s": ("~", "~"),
        "code": ("`", "`"),
        "pre": ("```\n", "\n```"),
    },
    lambda address, text: f"<{_escape(address).replace('|', '%7C')}|{text}>",
    lambda text: "> " + text.replace("\n", "\n> "),
)
_TOKEN_ERRORS = (
    "invalid_auth",
    "not_authed",
    "account_inactive",
    "token_revoked",
    "token_expired",
    "not_allowed_token_type",
)
_PASSING_ERRORS = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_TYPES = ("message", "app_mention", "command")
_WRITTEN = (None, "file_share", "thread_broadcast", "me_message", "bot_message")
_RECONNECT_SECONDS = 15
_KINDS = {"im": "direct", "mpim": "group"}


class SlackNetwork:
    text_max = 3900

    def __init__(self, start: BridgeStart) -> None:
        spec = self._spec = start.spec
        self._tls = network.tls_context(spec.authorities)
        self._web = AsyncWebClient(
            spec.tokens[0], f"{spec.api_root}/", proxy=spec.proxy, ssl=self._tls, retry_handlers=[]
        )
        self._names: dict[str, str] = {}
        self._kinds: dict[str, str] = {}
        self._dms: dict[str, str] = {}  # the conversation, by user
        self._threads: dict[tuple[str, str], bool] = {}  # whether the bot has written there
        self._known_chats = start.known_chats
        self._behind: dict[str, float] = {}  # by history id, where each unread chat begins
        # None stands for a new connection.
        self._events: asyncio.Queue[SocketModeRequest | BaseException | None] = asyncio.Queue()

    async def _call(self, method: Callable[..., Awaitable[Any]], **arguments: Any) -> Any:
        try:
            return await method(**arguments)
        except SlackApiError as error:
            response = error.response
            status = getattr(response, "status_code", 500)
            code = response.get("error") if status < 500 and isinstance(response.data, dict) else ""
            if status == 429:
                headers = {name.lower(): value for name, value in response.headers.items()}
                raise TryLaterError(
                    "the rate limit", float(headers.get("retry-after", 1))
                ) from None
            if code in _TOKEN_ERRORS:
                raise BadSetupError(
                    f"Slack refuses a token ({code}): check botToken and appToken"
                ) from None
            kind = TryLaterError if not code or code in _PASSING_ERRORS else UndeliverableError
            raise kind(f"Slack answers {code or status}") from None
        except (SlackClientError, aiohttp.ClientError, OSError) as error:
            raise TryLaterError(f"Slack cannot be reached ({type(error).__name__})") from None

    async def probe(self) -> None:
        await self._call(self._web.auth_test)

    async def receive(self, receiver: Receiver) -> None:
        self._me, app_token = await self._call(self._web.auth_test), self._spec.tokens[1]
        socket = SocketModeClient(app_token, web_client=self._web, proxy=self._spec.proxy)
        # The library would try a bad token for ever, and say nothing.
        opened = await self._call(self._web.apps_connections_open, app_token=app_token)
        socket.wss_uri = opened["url"]

        async def on_message(_: Any, message: Event, __: Any) -> None:
            if message.get("type") == "hello":
                self._events.put_nowait(None)
            elif request := SocketModeRequest.from_dict(message):
                self._events.put_nowait(request)

        socket.message_listeners.append(on_message)
        await asyncio.gather(self._read(socket, receiver), _stay_connected(socket))

    async def _read(self, socket: SocketModeClient, receiver: Receiver) -> None:
        queues = ChatQueues(self._events.put_nowait)
        while True:
            request = await self._events.get()
            if isinstance(request, BaseException):
                raise request
            if request is None:
                gap = receiver.begin_catch_up()
                receiver.connected(str(self._me["user"]))
                self._behind = gap.recent | self._behind
                queues.add(None, partial(self._catch_up_all, queues, receiver, gap))
            else:
                event = _event_of(request)
                handle = partial(self._handle, socket, receiver, request, event)
                queues.add(_history_id(event), handle)

    async def _handle(
        self, socket: SocketModeClient, receiver: Receiver, request: SocketModeRequest, event: Event
    ) -> None:
        """Slack sends an event again until it is acknowledged, so that waits for the gateway."""
        await self._catch_up(receiver, _history_id(event))
        if incoming := await self._incoming(event, request.payload.get("team_id")):
            await receiver.forward(incoming)
        with suppress(Exception):
            await socket.send_socket_mode_response(SocketModeResponse(request.envelope_id))

    async def _catch_up_all(self, queues: ChatQueues, receiver: Receiver, gap: Gap) -> None:
        """One chat at a time, beside the live events, since Slack limits these calls."""
        while self._known_chats:
            known = self._known_chats.pop()
            with suppress(UndeliverableError):
                channel = self._conversation(ChatAddress(known.to))
                if channel.startswith(("U", "W")):
                    channel = (await self._patiently(self._web.conversations_open, users=channel))[
                        "channel"
                    ]["id"]
                history_id = f"{channel} {known.thread}".strip()
                receiver.note_seen(history_id, self._behind.setdefault(history_id, known.at / 1000))
        await self._catch_up_behind(queues, receiver)
        # These are added one by one, so that their live messages do not wait for the rate limit.
        for history_id in dict.fromkeys([*gap.quiet, *await self._conversations()]):
            if history_id not in gap.recent:
                self._behind.setdefault(history_id, gap.since)
                await self._catch_up_behind(queues, receiver)
        receiver.end_catch_up()

    async def _conversations(self) -> list[str]:
        """Slack refuses a whole list if the app lacks the scope for one of its types."""
        found = []
        for types in ("im", "mpim", "private_channel", "public_channel"):
            method, cursor = partial(self._web.users_conversations, types=types, limit=200), None
            with suppress(UndeliverableError):
                while cursor != "":
                    page = await self._patiently(method, exclude_archived=True, cursor=cursor)
                    found += [each["id"] for each in page["channels"]]
                    cursor = _next_cursor(page)
        return found

    async def _catch_up_behind(self, queues: ChatQueues, receiver: Receiver) -> None:
        while self._behind:
            history_id = next(reversed(self._behind))
            await queues.add(history_id, partial(self._catch_up, receiver, history_id))

    async def _catch_up(self, receiver: Receiver, history_id: str) -> None:
        if (last := self._behind.pop(history_id, None)) is None:
            return
        (channel, _, thread), found = history_id.partition(" "), list[Event]()
        with suppress(UndeliverableError):  # The bot may have left the chat.
            found = await self._history(channel, thread, last)
        for event in sorted(found, key=lambda each: float(each["ts"])):
            # An older message may have got its first replies meanwhile.
            if not thread and float(event.get("latest_reply", 0)) > last:
                self._behind.setdefault(f"{channel} {event['ts']}", last)
            is_missed = float(event["ts"]) > last
            if incoming := is_missed and await self._incoming(event | {"channel": channel}, None):
                await receiver.forward(incoming)

    async def _history(self, channel: str, thread: str, last: float) -> list[Event]:
        """All that is later than `last`. Outside a thread, also the page that holds that."""
        replies = partial(self._web.conversations_replies, ts=thread, oldest=f"{last:.6f}")
        method = replies if thread else self._web.conversations_history
        found, cursor = list[Event](), None
        while cursor != "" and (thread or not found or float(found[-1]["ts"]) > last):
            page = await self._patiently(method, channel=channel, cursor=cursor)
            found += page["messages"]
            cursor = _next_cursor(page)
        return found

    async def _patiently(self, method: Callable[..., Awaitable[Any]], **arguments: Any) -> Any:
        while True:
            try:
                return await self._call(method, **arguments)
            except TryLaterError as error:
                await asyncio.sleep(error.seconds or 5)

    async def _incoming(self, event: Event, team: str | None) -> Incoming | None:
        me, spec, channel = self._me["user_id"], self._spec, event.get("channel")
        user, text = event.get("user") or event.get("bot_id"), _text(event)
        is_written = event.get("type") in _TYPES and event.get("subtype") in _WRITTEN
        is_own = user in (me, self._me.get("bot_id"))
        is_ignored = is_own or (event.get("bot_id") and not spec.allows_bots)
        if is_ignored or not (
            is_written and user and channel and (text.strip() or event.get("files"))
        ):
            return None
        kind, thread = await self._kind(channel, event.get("channel_type")), _thread_of(event)
        fields = {
            "senderId": user,
            "senderName": await self._name(user),
            "teamId": team or self._me["team_id"],
        }
        if thread and (channel, thread) not in self._threads:
            fields |= await self._meet_thread(channel, thread)
        mention, implicit = rf"<@{me}(\|[^>]*)?>", spec.implicit_mentions
        is_command = event["type"] == "command"
        is_named = is_command or bool(re.search(mention, text))
        is_for_others = spec.ignores_other_mentions and "<@" in text and not is_named
        fields["reply"] = kind == "direct" or not is_for_others
        fields["wasMentioned"] = (
            is_named
            or (implicit.reply_to_bot and event.get("parent_user_id") == me)
            or (implicit.thread_participation and self._threads.get((channel, thread), False))
        )
        if kind == "direct":
            self._dms[user] = channel
        return Incoming(
            kind=kind,
            chat=ChatAddress(user if kind == "direct" else channel, thread),
            message_id=event["ts"],
            text=_plain(re.sub(rf"^\s*{mention}\s*(?=\S)", "", text)).strip(),
            fields=fields,
            files=[self._file(each) for each in event.get("files") or ()],
            history_id="" if is_command else _history_id(event),
            at=0 if is_command else float(event["ts"]),
        )

    async def _meet_thread(self, channel: str, thread: str) -> dict[str, Any]:
        """Note whether the bot has written in a thread, and quote its first message."""
        self._threads[channel, thread] = False
        with suppress(UndeliverableError, TryLaterError):
            page = await self._call(
                self._web.conversations_replies, channel=channel, ts=thread, limit=1
            )
            for first in page["messages"][:1]:
                self._threads[channel, thread] = self._me["user_id"] in first.get("reply_users", ())
                return {"replyTo": {"id": thread, "text": _plain(_text(first))}}
        return {}

    async def _kind(self, channel: str, stated: str | None) -> str:
        if stated or channel.startswith("D"):
            self._kinds[channel] = _KINDS.get(stated or "im", "channel")
        elif channel not in self._kinds:
            with suppress(UndeliverableError):  # The app may lack the scope.
                about = await self._patiently(self._web.conversations_info, channel=channel)
                self._kinds[channel] = "group" if about["channel"].get("is_mpim") else "channel"
        return self._kinds.setdefault(channel, "channel")

    async def _name(self, user: str) -> str:
        if user not in self._names:
            with suppress(UndeliverableError, TryLaterError):
                about = (await self._call(self._web.users_info, user=user))["user"]
                self._names[user] = (
                    about.get("profile", {}).get("display_name") or about.get("real_name") or ""
                )
        return self._names.setdefault(user, "")

    def _file(self, file: Event) -> RemoteFile:
        url = file.get("url_private_download") or file.get("url_private") or ""
        return RemoteFile(
            file.get("name") or "file",
            file.get("mimetype"),
            file.get("size") or 0,
            partial(self._download, url),
        )

    async def _download(self, url: str) -> bytes:
        parts, root = urlsplit(url), urlsplit(self._spec.api_root)
        is_slacks = parts.scheme == "https" and f".{parts.hostname}".endswith(".slack.com")
        if not (is_slacks or parts[:2] == root[:2]):
            raise UndeliverableError("the token goes to no other host")
        headers = {"Authorization": f"Bearer {self._spec.tokens[0]}"}
        async with aiohttp.ClientSession(raise_for_status=True, proxy=self._spec.proxy) as session:
            async with session.get(url, headers=headers, ssl=self._tls or True) as response:
                return await response.read()

    def _conversation(self, chat: ChatAddress) -> str:
        """Slack takes a user's id in place of their DM's. A key has it in lower case."""
        name = chat.to.rpartition(":")[2]
        name = name if name.startswith("#") else name.upper()
        return self._dms.get(name, name)

    async def send(self, chat: ChatAddress, text: str, nonce: str) -> None:
        await self._call(
            self._web.chat_postMessage,
            channel=self._conversation(chat),
            text=markdown.render(text, MRKDWN),
            thread_ts=chat.thread or None,
            link_names=False,
            unfurl_links=False,
        )
        if chat.thread:
            self._threads[self._conversation(chat), chat.thread] = True

    async def show_typing(self, chat: ChatAddress, message_id: str) -> None:
        """Slack shows a status only in a thread."""
        if chat.thread:
            status = {
                "channel_id": self._conversation(chat),
                "thread_ts": chat.thread,
                "status": "is typing...",
            }
            await self._call(self._web.assistant_threads_setStatus, **status)


connect = SlackNetwork


async def _stay_connected(socket: SocketModeClient) -> None:
    """The library reconnects, but may try a used address for ever. Then the bridge starts anew."""
    with suppress(TimeoutError):
        await asyncio.wait_for(socket.connect(), _RECONNECT_SECONDS)  # type: ignore[no-untyped-call]
        seconds_lost = 0
        while seconds_lost < _RECONNECT_SECONDS:
            await asyncio.sleep(1)
            seconds_lost = 0 if await socket.is_connected() else seconds_lost + 1
            if seconds_lost == 1:
                report("disconnected")
    raise TryLaterError("the connection to Slack is lost")


def _event_of(request: SocketModeRequest) -> Event:
    """A slash command is taken as a message. Behind `/openclaw` stands the message itself."""
    payload = request.payload
    if request.type != "slash_commands":
        return dict(payload.get("event", {}))
    text = f"{payload['command']} {payload.get('text', '')}".removeprefix("/openclaw ")
    where = {"channel": payload["channel_id"], "user": payload["user_id"]}
    return {"type": "command", "text": text, "ts": payload["trigger_id"], **where}


def _next_cursor(page: Any) -> str:
    return (page.get("response_metadata") or {}).get("next_cursor") or ""


def _thread_of(event: Event) -> str:
    return str(event.get("thread_ts", "") if event.get("thread_ts") != event.get("ts") else "")


def _history_id(event: Event) -> str:
    return f"{event.get('channel')} {_thread_of(event)}".strip()


def _text(event: Event) -> str:
    shared = (each.get("text") for each in event.get("attachments") or () if each.get("is_share"))
    return "\n".join(
        [event.get("text") or "", *(f"[forwarded]\n{each}" for each in shared if each)]
    )


def _plain(text: str) -> str:
    """Slack writes links and names in angle brackets, and escapes three characters."""

    def unwrap(found: re.Match[str]) -> str:
        target, _, label = found[1].partition("|")
        if target[:1] in "@#!":
            return target[0].replace("!", "@") + (label or target[1:])
        return target if not label or label in target else f"{label} ({target})"

    unwrapped = re.sub(r"<([^<>]+)>", unwrap, text)
    return unwrapped.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
