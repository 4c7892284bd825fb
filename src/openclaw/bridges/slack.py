"""Slack, in Socket Mode. After each connection, recent chats are read for what was missed."""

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
    Incoming,
    Receiver,
    RemoteFile,
    TryLaterError,
    UndeliverableError,
    report,
)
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
        self._events: asyncio.Queue[SocketModeRequest | None] = asyncio.Queue()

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
        acknowledgements = set[asyncio.Task[None]]()
        while True:
            if (request := await self._events.get()) is None:
                receiver.connected(str(self._me["user"]))
                await self._catch_up(receiver)
                continue
            event = request.payload.get("event", {}) if request.type == "events_api" else {}
            incoming = await self._incoming(event, request.payload.get("team_id"))
            forwarded = receiver.forward(incoming) if incoming else None
            task = asyncio.create_task(_acknowledge(socket, request, forwarded))
            acknowledgements.add(task)
            task.add_done_callback(acknowledgements.discard)

    async def _catch_up(self, receiver: Receiver) -> None:
        for history_id, last in receiver.last_seen().items():
            channel, _, thread = history_id.partition(" ")
            method = (
                partial(self._web.conversations_replies, ts=thread)
                if thread
                else self._web.conversations_history
            )
            missed, cursor = list[Event](), None
            with suppress(UndeliverableError):  # The bot may have left the chat.
                while cursor != "":
                    page = await self._patiently(
                        method, channel=channel, oldest=last, cursor=cursor
                    )
                    missed += (each for each in page["messages"] if float(each["ts"]) > float(last))
                    cursor = (page.get("response_metadata") or {}).get("next_cursor") or ""
            for event in sorted(missed, key=lambda each: float(each["ts"])):
                if incoming := await self._incoming(event | {"channel": channel}, None):
                    receiver.forward(incoming)

    async def _patiently(self, method: Callable[..., Awaitable[Any]], **arguments: Any) -> Any:
        while True:
            try:
                return await self._call(method, **arguments)
            except TryLaterError as error:
                await asyncio.sleep(error.seconds or 5)

    async def _incoming(self, event: Event, team: str | None) -> Incoming | None:
        me, user, channel = self._me["user_id"], event.get("user"), event.get("channel")
        is_written = (
            event.get("type") in ("message", "app_mention") and event.get("subtype") in _WRITTEN
        )
        is_bot = user == me or (event.get("bot_id") and not self._spec.allows_bots)
        text = event.get("text") or ""
        if (
            not (is_written and user and channel)
            or is_bot
            or not (text.strip() or event.get("files"))
        ):
            return None
        kind = await self._kind(channel, event.get("channel_type"))
        thread = event.get("thread_ts", "") if event.get("thread_ts") != event["ts"] else ""
        is_mentioned = f"<@{me}" in text or event.get("parent_user_id") == me
        fields = {
            "senderId": user,
            "senderName": await self._name(user),
            "teamId": team or self._me["team_id"],
            "wasMentioned": is_mentioned,
            "reply": is_mentioned
            or kind == "direct"
            or not (self._spec.ignores_other_mentions and "<@" in text),
        }
        if kind == "direct":
            self._dms[user] = channel
        return Incoming(
            kind=kind,
            chat=ChatAddress(user if kind == "direct" else channel, thread),
            message_id=event["ts"],
            text=_plain(re.sub(rf"^\s*<@{me}(\|[^>]*)?>\s*(?=\S)", "", text)).strip(),
            fields=fields,
            files=[self._file(each) for each in event.get("files") or ()],
            history_id=f"{channel} {thread}".strip(),
        )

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


async def _acknowledge(
    socket: SocketModeClient, request: SocketModeRequest, forwarded: Awaitable[None] | None
) -> None:
    """Slack sends an event again until it is acknowledged, so that waits for the gateway."""
    with suppress(Exception):
        if forwarded:
            await forwarded
        await socket.send_socket_mode_response(SocketModeResponse(request.envelope_id))


def _plain(text: str) -> str:
    """Slack writes links and names in angle brackets, and escapes three characters."""

    def unwrap(found: re.Match[str]) -> str:
        target, _, label = found[1].partition("|")
        if target[:1] in "@#!":
            return target[0].replace("!", "@") + (label or target[1:])
        return target if not label or label in target else f"{label} ({target})"

    unwrapped = re.sub(r"<([^<>]+)>", unwrap, text)
    return unwrapped.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
