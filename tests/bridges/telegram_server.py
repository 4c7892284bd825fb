"""Telegram's Bot API, after core.telegram.org/bots/api."""

import asyncio
import json
import time
from html.parser import HTMLParser
from itertools import count

from aiohttp import web

from tests.bridges.network import Sent, StandIn, units

BOT = {"id": 4242, "is_bot": True, "first_name": "Claw", "username": "claw_bot"}


class _Html(HTMLParser):
    def __init__(self):
        super().__init__()
        self.text, self.open = "", []

    def handle_starttag(self, tag, attrs):
        if tag not in ("b", "i", "u", "s", "a", "code", "pre", "blockquote", "tg-spoiler"):
            raise ValueError(f'Unsupported start tag "{tag}"')
        self.open.append(tag)

    def handle_endtag(self, tag):
        if self.open[-1:] != [tag]:
            raise ValueError("Unmatched end tag")
        self.open.pop()

    def handle_data(self, data):
        self.text += data


def shown(html):
    """The text that a person sees. Raises ValueError for markup that Telegram refuses."""
    parser = _Html()
    parser.feed(html)
    parser.close()
    if parser.open:
        raise ValueError("Can't find end tag")
    return parser.text


def _error(status, description, **parameters):
    body = {"ok": False, "error_code": status, "description": description}
    return web.json_response(body | {"parameters": parameters}, status=status)


class Telegram(StandIn):
    name, token, limit = "telegram", "4242:AAE-secret-telegram-token", 4096
    ann, bob, room = "1001", "1002", "-1005550001"

    def __init__(self):
        super().__init__()
        self.updates, self.update_ids, self.message_ids = [], count(500), count(10)
        self.webhook, self.polls, self._poll = "", 0, None

    def config(self, **settings):
        return {"botToken": self.token, "apiRoot": self.url, **settings}

    def open_room(self):
        return {"groups": {self.room: {}}, "groupPolicy": "open"}

    def dm(self, user, text, file=None, **fields):
        chat = {"id": int(user), "type": "private"}
        if file:
            name, mime_type, data = file
            self.files[name] = data
            document = {"file_id": name, "file_unique_id": name, "file_size": len(data)}
            fields |= {"document": document | {"file_name": name, "mime_type": mime_type}}
        return self.post(chat, user, **{"caption" if file else "text": text}, **fields)

    def say(self, user, text, *, mention=False, in_thread=False, **fields):
        chat = {"id": int(self.room), "type": "supergroup", "title": "Room"}
        if in_thread:
            chat["is_forum"] = True
            fields |= {"message_thread_id": 7, "is_topic_message": True}
        return self.post(chat, user, text=f"@claw_bot {text}" if mention else text, **fields)

    def thread_address(self):
        return self.room, "7"

    def post(self, chat, user, **fields):
        sender = {"id": int(user), "is_bot": False, "first_name": f"Name{user}"}
        message = {"message_id": next(self.message_ids), "date": int(time.time()), "chat": chat}
        message |= {"from": sender} | fields
        self.updates.append({"update_id": next(self.update_ids), "message": message})
        return message

    def routes(self):
        return [
            web.post("/bot{token}/{method}", self._call),
            web.get("/file/bot{token}/{path}", self._download),
        ]

    async def _call(self, request):
        if request.match_info["token"] != self.token:
            return _error(401, "Unauthorized")
        method = getattr(self, "_" + request.match_info["method"].lower(), None)
        if method is None:
            return _error(404, "Not Found")
        body = await (request.json() if "json" in request.content_type else request.post())
        result = await method(
            {k: v if isinstance(v, str) else json.dumps(v) for k, v in body.items()}
        )
        is_error = isinstance(result, web.Response)
        return result if is_error else web.json_response({"ok": True, "result": result})

    async def _getme(self, _):
        return BOT

    async def _setmycommands(self, _):
        return True

    _deletemycommands = _setmycommands

    async def _deletewebhook(self, params):
        self.webhook = ""
        if json.loads(params.get("drop_pending_updates", "false")):
            self.updates.clear()
        return True

    async def _getupdates(self, params):
        if self.webhook:
            return _error(409, "Conflict: can't use getUpdates method while webhook is active")
        self.polls += 1
        while self.updates and self.updates[0]["update_id"] < int(params.get("offset", 0)):
            self.updates.pop(0)
        deadline, self._poll = time.monotonic() + int(params.get("timeout", 0)), params
        while not self.updates and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
            if self._poll is not params:
                return _error(409, "Conflict: terminated by other getUpdates request")
        return self.updates[:100]

    async def _sendmessage(self, params):
        chat, thread, text = params["chat_id"], params.get("message_thread_id", ""), params["text"]
        if status := self.next_fault():
            return (
                _error(status, "Too Many Requests", retry_after=1)
                if status == 429
                else _error(status, "Bad Gateway")
            )
        if chat in self.blocked:
            return _error(403, "Forbidden: bot was blocked by the user")
        if not chat.lstrip("-").isdecimal():
            return _error(400, "Bad Request: chat not found")
        if thread == "1":
            return _error(400, "Bad Request: message thread not found")
        try:
            visible = shown(text) if params.get("parse_mode") == "HTML" else text
        except ValueError as error:
            return _error(400, f"Bad Request: can't parse entities: {error}")
        if not visible.strip():
            return _error(400, "Bad Request: message text is empty")
        if units(visible) > self.limit:
            return _error(400, "Bad Request: message is too long")
        self.sent.append(Sent(chat, thread, text, params))
        sent = {"message_id": next(self.message_ids), "date": 1, "text": visible, "from": BOT}
        return sent | {"chat": {"id": int(chat), "type": "private"}}

    async def _sendchataction(self, params):
        self.typing.append(params["chat_id"])
        return True

    async def _getfile(self, params):
        name = params["file_id"]
        if len(self.files[name]) > 20 << 20:
            return _error(400, "Bad Request: file is too big")
        return {"file_id": name, "file_unique_id": name, "file_path": name}

    async def _download(self, request):
        if request.match_info["token"] != self.token:
            return _error(404, "Not Found")
        self.downloads.append(request.match_info["path"])
        return web.Response(body=self.files[request.match_info["path"]])
