"""A real gateway process, and a client of it."""

import http.client
import json
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import count

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from openclaw.client import gateway_lock

TOKEN = "test-token"
ADMIN, WRITE, READ = "operator.admin", "operator.write", "operator.read"


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def dm(peer, text="hello", channel="irc", **fields):
    return {"channel": channel, "peer": {"kind": "direct", "id": peer}, "text": text, **fields}


def use(tool, **arguments):
    """The message that has the test's model call a tool."""
    return f"use {tool} {json.dumps(arguments)}"


def texts(messages):
    contents = (message["content"] for message in messages)
    return [each if isinstance(each, str) else each[0].get("text") for each in contents]


class Client:
    def __init__(self, socket):
        self.socket, self.inbox, self.ids = socket, [], count()
        self.challenge = self.event("connect.challenge")

    def take(self, fits, timeout=20):
        while not (found := next(filter(fits, self.inbox), None)):
            self.inbox.append(json.loads(self.socket.recv(timeout)))
        self.inbox.remove(found)
        return found

    def event(self, name, **fields):
        def fits(frame):
            return frame.get("event") == name and fields.items() <= frame["payload"].items()

        return self.take(fits)["payload"]

    def events(self, name):
        """All that have come by now."""
        self.call("health")
        return [frame["payload"] for frame in self.inbox if frame.get("event") == name]

    def send(self, method, **params):
        request_id = str(next(self.ids))
        self.socket.send(
            json.dumps({"type": "req", "id": request_id, "method": method, "params": params})
        )
        return request_id

    def reply(self, request_id):
        return self.take(lambda frame: frame.get("id") == request_id)

    def call(self, method, **params):
        reply = self.reply(self.send(method, **params))
        assert reply["ok"], reply["error"]
        return reply["payload"]

    def refused(self, method, **params):
        reply = self.reply(self.send(method, **params))
        assert not reply["ok"], reply["payload"]
        return reply["error"]

    def shake_hands(self, **params):
        client = {"id": "gateway-client", "mode": "backend", "version": "1", "platform": "linux"}
        usual = {
            "minProtocol": 4,
            "maxProtocol": 4,
            "client": client,
            "scopes": [ADMIN],
            "auth": {"token": TOKEN},
        }
        return self.reply(self.send("connect", **usual | params))

    def inbound(self, *arguments, **fields):
        return self.call("inbound.send", **dm(*arguments, **fields))

    def history(self, key, **params):
        return texts(self.call("chat.history", sessionKey=key, **params)["messages"])

    def keys(self, **params):
        return [row["key"] for row in self.call("sessions.list", **params)["sessions"]]

    def close_code(self):
        try:
            while True:
                self.inbox.append(json.loads(self.socket.recv(20)))
        except ConnectionClosed as closed:
            return closed.rcvd and closed.rcvd.code


class Served:
    def __init__(self, site, process, log, stack):
        self.site, self.process, self.log, self._stack = site, process, log, stack
        self.url = eventually(self._announced_url)

    def _announced_url(self):
        assert self.process.poll() is None, self.log.read_text()
        presence = gateway_lock.find(str(self.site.state))
        return presence and presence.url

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def open(self, **options):
        socket = connect(
            self.url,
            proxy=None,
            close_timeout=0.1,
            **{"max_size": None, "max_queue": None} | options,
        )
        return Client(self._stack.enter_context(socket))

    def connect(self, **params):
        client = self.open()
        hello = client.shake_hands(**params)
        assert hello["ok"], hello
        return client

    def http(self, verb, path, body=None, token=TOKEN, **headers):
        if token:
            headers["Authorization"] = f"Bearer {token}"
        with closing(
            http.client.HTTPConnection(self.url.removeprefix("ws://"), timeout=20)
        ) as connection:
            connection.request(
                verb, path, json.dumps(body) if isinstance(body, dict) else body, headers
            )
            response = connection.getresponse()
            data = response.read()
        is_json = "json" in response.getheader("Content-Type", "")
        return response.status, json.loads(data) if is_json else data.decode()


@contextmanager
def serving(site, token=TOKEN):
    log = site.state.with_name("gateway.log")
    with log.open("ab") as out, ExitStack() as stack:
        process = site.spawn(
            "gateway", "--port", 0, *(["--token", token] if token else []), stderr=out
        )
        try:
            yield Served(site, process, log, stack)
        finally:
            stack.close()
            process.terminate()
            process.wait(20)
    assert "Traceback" not in log.read_text()
    assert "unexpected " not in log.read_text()
