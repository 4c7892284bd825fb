"""Discord's HTTP API and gateway, version 10, after discord.com/developers/docs."""

import json
import time
from contextlib import suppress
from itertools import count

from aiohttp import web

from tests.bridges.network import Sent, StandIn, units

BOT = {
    "id": "900000000000000001",
    "username": "claw",
    "discriminator": "0",
    "avatar": None,
    "bot": True,
}
GUILD, ROLE, THREAD = "700000000000000001", "600000000000000001", "800000000000000002"
_TIME = "2026-01-05T10:00:00+00:00"
_EPOCH_MS = 1_420_070_400_000
_MESSAGE_CONTENT = 1 << 15


def _json(body, status=200, **headers):
    """The library takes an answer for JSON only if its type has no charset."""
    headers |= {"Content-Type": "application/json", "Via": "1.1 google"}
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


def _error(status, code, message):
    return _json({"code": code, "message": message}, status)


def user_object(user):
    return {"id": user, "username": f"Name{user}", "discriminator": "0", "avatar": None}


class Discord(StandIn):
    name, token, limit = "discord", "OTAw.secret.discord-token", 2000
    ann, bob, room = "100000000000000001", "100000000000000002", "800000000000000001"

    def __init__(self):
        super().__init__()
        self.messages, self.nonces, self.serial = [], {}, count()
        self.roles = {self.ann: [ROLE], self.bob: []}
        self.may_read_content, self.may_resume = True, True
        self.events = []  # Those of the session, which a client that resumes gets again.
        self.identified = 0
        room = {"type": 0, "name": "general", "position": 0, "permission_overwrites": []}
        about = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": _TIME}
        thread = {"type": 11, "name": "topic", "parent_id": self.room, "owner_id": self.ann}
        thread |= {"message_count": 0, "member_count": 1, "thread_metadata": about}
        self.channels = {
            self.room: {"id": self.room, "guild_id": GUILD, **room},
            THREAD: {"id": THREAD, "guild_id": GUILD, **thread},
        }
        for user in self.roles:
            dm = "5" + user[1:]
            self.channels[dm] = {"id": dm, "type": 1, "recipients": [user_object(user)]}

    def config(self, **settings):
        return {"token": self.token, "apiRoot": self.url, **settings}

    def open_room(self):
        return {"guilds": {GUILD: {}}}

    def dm(self, user, text, file=None, **fields):
        if file:
            name, mime_type, data = file
            self.files[name], url = data, f"{self.url}/attachments/{name}"
            about = {"id": "1", "filename": name, "size": len(data), "content_type": mime_type}
            fields["attachments"] = [about | {"url": url, "proxy_url": url}]
        return self.post("5" + user[1:], user_object(user), text, **fields)

    def say(self, user, text, *, mention=False, in_thread=False, **fields):
        if mention:
            text, fields["mentions"] = f"<@{BOT['id']}> {text}", [BOT]
        return self.post(THREAD if in_thread else self.room, user_object(user), text, **fields)

    def thread_address(self):
        return THREAD, ""

    def post(self, *arguments, **fields):
        return self.run(self._post(*arguments, **fields))

    async def _post(self, channel, author, text, **fields):
        empty = {name: [] for name in ("mentions", "mention_roles", "attachments", "embeds")}
        snowflake = (int(time.time() * 1000) - _EPOCH_MS) << 22 | next(self.serial)
        message = {"id": str(snowflake), "channel_id": channel, "author": author, "type": 0}
        message |= {"content": text, "timestamp": _TIME, "edited_timestamp": None, "tts": False}
        message |= {"mention_everyone": False, "pinned": False, **empty, **fields}
        self.messages.append(message)
        self.channels[channel]["last_message_id"] = message["id"]
        # Only the event has the guild and the member. The same message in a history has neither.
        is_in_guild = "guild_id" in self.channels[channel]
        extra = {"guild_id": GUILD, "member": self._member(author["id"])} if is_in_guild else {}
        await self._dispatch("MESSAGE_CREATE", message | extra)
        return message

    def _member(self, user):
        return {"roles": self.roles.get(user, []), "joined_at": _TIME, "flags": 0}

    async def _dispatch(self, name, data):
        self.events.append(event := {"op": 0, "t": name, "s": len(self.events) + 1, "d": data})
        for socket in self.sockets:
            with suppress(ConnectionError):
                await socket.send_json(event)

    def routes(self):
        def api(verb, path, handler):
            async def checked(request):
                if request.headers.get("Authorization") != f"Bot {self.token}":
                    return _error(401, 0, "401: Unauthorized")
                channel = request.match_info.get("channel")
                if channel and channel not in self.channels:
                    return _error(404, 10003, "Unknown Channel")
                return await handler(request, **request.match_info)

            return web.route(verb, "/api/v10" + path, checked)

        return [
            api("GET", "/users/@me", self._me),
            api("GET", "/oauth2/applications/@me", self._application),
            api("GET", "/gateway/bot", self._gateway),
            api("POST", "/users/@me/channels", self._open_dm),
            api("GET", "/guilds/{guild}/members/{user}", self._get_member),
            api("GET", "/channels/{channel}", self._get_channel),
            api("GET", "/channels/{channel}/messages", self._history),
            api("POST", "/channels/{channel}/messages", self._create),
            api("POST", "/channels/{channel}/typing", self._typing),
            web.get("/attachments/{name}", self._download),
            web.get("/", self._connect),
        ]

    async def _me(self, _):
        return _json(BOT)

    async def _application(self, _):
        about = {"id": BOT["id"], "name": "claw", "description": "", "icon": None, "verify_key": ""}
        return _json(about | {"bot_public": False, "bot_require_code_grant": False, "owner": BOT})

    async def _gateway(self, _):
        limit = {"total": 1000, "remaining": 999, "reset_after": 1, "max_concurrency": 1}
        return _json({"url": "ws" + self.url[4:], "shards": 1, "session_start_limit": limit})

    async def _open_dm(self, request):
        user = str((await request.json())["recipient_id"])
        found = user in self.roles and self.channels["5" + user[1:]]
        return _json(found) if found else _error(400, 50033, "Invalid Recipient(s)")

    async def _get_member(self, _, guild, user):
        return _json(self._member(user) | {"user": user_object(user)})

    async def _get_channel(self, _, channel):
        return _json(self.channels[channel])

    async def _history(self, request, channel):
        after, limit = int(request.query["after"]), int(request.query["limit"])
        found = [m for m in self.messages if m["channel_id"] == channel and int(m["id"]) > after]
        return _json(found[: min(limit, 100)][::-1])

    def _chat(self, channel):
        recipients = self.channels[channel].get("recipients")
        return recipients[0]["id"] if recipients else channel

    async def _create(self, request, channel):
        body, status = await request.json(), self.next_fault()
        if status == 429:
            return _json({"message": "You are being rate limited.", "retry_after": 1.0}, 429)
        if status:
            return web.Response(status=status)
        if self._chat(channel) in self.blocked:
            return _error(403, 50007, "Cannot send messages to this user")
        if not body["content"].strip():
            return _error(400, 50006, "Cannot send an empty message")
        if units(body["content"]) > self.limit or len(body["nonce"]) > 25:
            return _error(400, 50035, "Invalid Form Body")
        if not (body.get("enforce_nonce") and body["nonce"] in self.nonces):
            self.sent.append(Sent(self._chat(channel), "", body["content"], body))
            self.nonces[body["nonce"]] = await self._post(channel, BOT, body["content"])
        return _json(self.nonces[body["nonce"]])

    async def _typing(self, _, channel):
        self.typing.append(self._chat(channel))
        return web.Response(status=204)

    async def _download(self, request):
        self.downloads.append(request.match_info["name"])
        return web.Response(body=self.files[request.match_info["name"]])

    async def _connect(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41250}})
        try:
            async for frame in socket:
                await self._obey(socket, **frame.json())
        finally:
            self.sockets = [each for each in self.sockets if each is not socket]
        return socket

    async def _obey(self, socket, op, d):
        if op == 1:
            await socket.send_json({"op": 11})
        elif d["token"] != self.token:
            await socket.close(code=4004)
        elif op == 6 and not self.may_resume:
            await socket.send_json({"op": 9, "d": False})
        elif op == 6:
            for event in self.events[d["seq"] :]:
                await socket.send_json(event)
            self.sockets = [socket]
            await self._dispatch("RESUMED", {})
        elif d["intents"] & _MESSAGE_CONTENT and not self.may_read_content:
            await socket.close(code=4014)
        else:
            await self._identify(socket)

    async def _identify(self, socket):
        self.sockets, self.events, self.identified = [socket], [], self.identified + 1
        ready = {"v": 10, "user": BOT, "guilds": [{"id": GUILD, "unavailable": True}]}
        ready |= {"session_id": "s", "resume_gateway_url": "ws" + self.url[4:]}
        await self._dispatch("READY", ready | {"application": {"id": BOT["id"], "flags": 0}})
        roles = [{"id": each, "name": each, "permissions": "0"} for each in (GUILD, ROLE)]
        guild = {"id": GUILD, "name": "Guild", "unavailable": False, "member_count": 3}
        guild |= {"roles": roles, "members": [self._member(BOT["id"]) | {"user": BOT}]}
        lists = {"channels": [self.channels[self.room]], "threads": [self.channels[THREAD]]}
        await self._dispatch("GUILD_CREATE", guild | lists)
