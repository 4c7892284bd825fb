"""Slack's Web API and Socket Mode, after docs.slack.dev."""

import time
from contextlib import suppress
from itertools import count

from aiohttp import web

from tests.bridges.network import Sent, StandIn

BOT, TEAM = "UBOT", "T0001"
_PAGE = 15  # what Slack gives an app that is not in its Marketplace


class Slack(StandIn):
    name, token, limit = "slack", "xoxb-secret-slack-token", 4000
    app_token = "xapp-secret-slack-token"
    ann, bob, room = "U0ANN", "U0BOB", "C0ROOM"

    def __init__(self):
        super().__init__()
        self.messages, self.unacknowledged, self._numbers = [], {}, count(1)
        self._tickets, self.limited = set(), set()  # The history of a limited chat is refused.
        self._thread = self._ts()
        self.listable = {"im", "private_channel", "public_channel"}  # by the app's scopes

    def config(self, **settings):
        tokens = {"botToken": self.token, "appToken": self.app_token}
        return {**tokens, "apiRoot": f"{self.url}/api", **settings}

    def open_room(self):
        return {"channels": {self.room: {}}}

    def dm(self, user, text, file=None, **fields):
        if file:
            name, mime_type, data = file
            self.files[name], url = data, f"{self.url}/files-pri/{name}"
            about = {"name": name, "mimetype": mime_type, "size": len(data), "url_private": url}
            fields = {"subtype": "file_share", "files": [about]} | fields
        return self.post("D" + user[1:], user, text, **fields)

    def say(self, user, text, *, mention=False, in_thread=False, **fields):
        if in_thread:
            fields["thread_ts"] = self._thread
        return self.post(self.room, user, f"<@{BOT}> {text}" if mention else text, **fields)

    def thread_address(self):
        return self.room, self._thread

    def _ts(self):
        return f"{time.time():.4f}{next(self._numbers) % 100:02}"

    def post(self, *arguments, **fields):
        return self.run(self._post(*arguments, **fields))

    async def _post(self, channel, user, text, **fields):
        message = {"type": "message", "user": user, "text": text, "ts": self._ts(), **fields}
        self.messages.append((channel, message))
        kind = "im" if channel.startswith("D") else "channel"
        await self._push(message | {"channel": channel, "channel_type": kind})
        if f"<@{BOT}>" in text and kind != "im":  # A mention comes as two events.
            await self._push(message | {"channel": channel, "type": "app_mention"})
        return message

    def command(self, user, command, text):
        payload = {"command": command, "text": text, "user_id": user, "channel_id": "D" + user[1:]}
        self.run(
            self._send("slash_commands", payload | {"trigger_id": self._ts(), "team_id": TEAM})
        )

    async def _push(self, event):
        await self._send("events_api", {"team_id": TEAM, "type": "event_callback", "event": event})

    async def _send(self, kind, payload):
        name = self._ts()
        for socket in self.sockets[-1:]:
            envelope = {"envelope_id": name, "type": kind, "payload": payload}
            self.unacknowledged[name] = envelope
            with suppress(ConnectionError):
                await socket.send_json(envelope)

    def routes(self):
        return [
            web.route("*", "/api/{method}", self._call),
            web.get("/files-pri/{name}", self._download),
            web.get("/link", self._connect),
        ]

    async def _call(self, request):
        name, is_json = request.match_info["method"], "json" in request.content_type
        body = await request.json() if is_json else await request.post()
        needed = self.app_token if name == "apps.connections.open" else self.token
        if request.headers.get("Authorization") != f"Bearer {needed}":
            result = "invalid_auth"
        else:
            result = await getattr(self, "_" + name.replace(".", "_").lower())(
                {**request.query, **body}
            )
        if isinstance(result, web.Response):
            return result
        failure = isinstance(result, str) and {"ok": False, "error": result}
        return web.json_response(failure or {"ok": True, **result})

    async def _auth_test(self, _):
        return {"user": "claw", "user_id": BOT, "team_id": TEAM, "bot_id": "B0001"}

    async def _apps_connections_open(self, _):
        self._tickets.add(ticket := self._ts())
        return {"url": f"ws{self.url[4:]}/link?ticket={ticket}"}

    async def _users_info(self, params):
        return {"user": {"id": params["user"], "real_name": f"Name{params['user']}"}}

    async def _conversations_info(self, params):
        return {"channel": {"id": params["channel"], "is_channel": True}}

    async def _users_conversations(self, params):
        types = set(params.get("types", "public_channel").split(","))
        if not types <= self.listable:
            return "missing_scope"
        names = sorted({channel for channel, _ in self.messages})
        found = [n for n in names if ("im" if n.startswith("D") else "public_channel") in types]
        start = int(params.get("cursor") or 0)  # A page may be shorter than its limit.
        more = {"next_cursor": str(start + 1) if found[start + 1 :] else ""}
        return {"channels": [{"id": n} for n in found[start:][:1]], "response_metadata": more}

    async def _conversations_open(self, params):
        return {"channel": {"id": "D" + params["users"][1:]}}

    async def _conversations_history(self, params):
        here = self._messages(params, None)
        return self._page(params, [self._with_replies(params, each) for each in here][::-1])

    async def _conversations_replies(self, params):
        """The thread's first message always comes first."""
        first = [self._with_replies(params, m) for _, m in self.messages if m["ts"] == params["ts"]]
        return self._page(params, first + self._messages(params, params["ts"]))

    def _messages(self, params, thread):
        here = (m for channel, m in self.messages if channel == params["channel"])
        return [
            m for m in here if m.get("thread_ts") == thread and m["ts"] > params.get("oldest", "")
        ]

    def _with_replies(self, params, message):
        replies = self._messages({"channel": params["channel"]}, message["ts"])
        about = replies and {
            "latest_reply": replies[-1]["ts"],
            "reply_users": [m["user"] for m in replies],
        }
        return message | (about or {})

    def _page(self, params, found):
        if params["channel"] in self.limited:
            return web.json_response(
                {"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": "60"}
            )
        start = int(params.get("cursor") or 0)
        cursor = str(start + _PAGE) if len(found) > start + _PAGE else ""
        page = {"messages": found[start : start + _PAGE], "has_more": bool(cursor)}
        return page | {"response_metadata": {"next_cursor": cursor}}

    async def _chat_postmessage(self, params):
        if (status := self.next_fault()) == 429:
            body = {"ok": False, "error": "ratelimited"}
            return web.json_response(body, status=429, headers={"Retry-After": "1"})
        if status:
            return web.Response(status=status)
        chat, thread = params["channel"], params.get("thread_ts") or ""
        chat = "U" + chat[1:] if chat.startswith("D") else chat
        if chat in self.blocked or chat not in (self.ann, self.bob, self.room):
            return "channel_not_found"
        if not params["text"]:
            return "no_text"
        self.sent.append(Sent(chat, thread, params["text"], params))
        fields = {"bot_id": "B0001"} | ({"thread_ts": thread} if thread else {})
        channel = chat if chat == self.room else "D" + chat[1:]
        return {"ts": (await self._post(channel, BOT, params["text"], **fields))["ts"]}

    async def _assistant_threads_setstatus(self, params):
        self.typing.append(params["channel_id"])
        return {}

    async def _download(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        self.downloads.append(request.match_info["name"])
        return web.Response(body=self.files[request.match_info["name"]])

    async def _connect(self, request):
        if request.query["ticket"] not in self._tickets:
            return web.Response(status=401)
        self._tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        try:
            for envelope in list(self.unacknowledged.values()):
                await socket.send_json(envelope | {"retry_attempt": 1})
            async for frame in socket:
                self.unacknowledged.pop(frame.json()["envelope_id"], None)
        finally:
            self.sockets.remove(socket)
        return socket
