"""A bridge whose chat network is this terminal: python examples/bridge.py [YOUR_NAME]

Each line that you type is a direct message on the channel "terminal". The gateway may stop and
start meanwhile: no message is lost, and none is stored twice.
"""

import json
import os
import queue
import sys
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

CHANNEL = "terminal"
URL = f"ws://127.0.0.1:{os.environ.get('OPENCLAW_GATEWAY_PORT', '18789')}"
TOKEN_FILE = Path(os.environ.get("OPENCLAW_STATE_DIR", "~/.openclaw"), "gateway.token").expanduser()

Json = dict[str, Any]


class Bridge:
    socket: ClientConnection

    def __init__(self, name: str, token: str) -> None:
        self.name, self.token = name, token
        self.typed: queue.Queue[str | None] = queue.Queue()  # None: the input has ended
        self.unanswered: Json | None = None  # it outlives a connection
        self.shown: set[str] = set()

    def read_terminal(self) -> None:
        for line in filter(None, map(str.strip, sys.stdin)):
            self.typed.put(line)
        self.typed.put(None)

    def run(self) -> None:
        threading.Thread(target=self.read_terminal, daemon=True).start()
        while True:
            try:
                with connect(URL, proxy=None, max_size=None) as self.socket:
                    self.sign_in()
                    return self.forward()
            except (OSError, WebSocketException):
                print(f"No gateway answers at {URL}; trying again.", file=sys.stderr)
                time.sleep(1)

    def sign_in(self) -> None:
        self.receive()  # the challenge, which only a device has to sign
        client = {"id": "gateway-client", "mode": "backend", "version": "1", "platform": "linux"}
        hello = {"minProtocol": 4, "maxProtocol": 4, "client": client, "scopes": ["operator.write"]}
        answer = self.call("connect", hello | {"auth": {"token": self.token}})
        if not answer["ok"]:
            sys.exit(f"Cannot sign in: {answer['error']['message']}. See OPENCLAW_GATEWAY_TOKEN.")

    def forward(self) -> None:
        while True:
            if self.unanswered:
                self.deliver(self.unanswered)
            elif self.typed.empty():
                with suppress(TimeoutError):
                    self.receive(timeout=0.05)
            elif text := self.typed.get():
                self.unanswered = {
                    "channel": CHANNEL,
                    "peer": {"kind": "direct", "id": self.name},
                    "text": text,
                    # Made once, so that a retry is known as one. Use the network's message id.
                    "idempotencyKey": str(uuid.uuid4()),
                }
            else:
                return

    def deliver(self, message: Json) -> None:
        answer = self.call("inbound.send", message)
        if answer["ok"]:
            for reply in answer["payload"]["replies"]:
                self.show(reply)
        elif answer["error"].get("retryable"):
            time.sleep(answer["error"].get("retryAfterMs", 1000) / 1000)
            return
        else:
            print(f"Refused: {answer['error']['message']}", file=sys.stderr)
        self.unanswered = None

    def receive(self, timeout: float | None = None) -> Json:
        """The next frame. Replies that nobody waited for, such as a cron job's, are shown here."""
        frame: Json = json.loads(self.socket.recv(timeout))
        if frame.get("event") == "outbound" and frame["payload"]["channel"] == CHANNEL:
            reply = frame["payload"]
            if reply["id"] not in self.shown:  # it comes again if the ack was lost
                self.show(reply)
                self.shown.add(reply["id"])
            self.send("outbound.ack", {"id": reply["id"]})  # only once it is delivered
        return frame

    def show(self, reply: Json) -> None:
        # A model's text must not steer the terminal.
        text = "".join(c if c.isprintable() or c == "\n" else " " for c in reply["text"])
        print(f"to {reply['to']}: {text}", flush=True)

    def send(self, method: str, params: Json) -> str:
        request = {"type": "req", "id": str(uuid.uuid4()), "method": method, "params": params}
        self.socket.send(json.dumps(request))
        return str(request["id"])

    def call(self, method: str, params: Json) -> Json:
        request_id = self.send(method, params)
        while (frame := self.receive()).get("id") != request_id:
            pass
        return frame


if __name__ == "__main__":
    try:
        token = os.environ.get("OPENCLAW_GATEWAY_TOKEN") or TOKEN_FILE.read_text().strip()
    except OSError:
        sys.exit(f"Cannot read {TOKEN_FILE}: start the gateway, or set OPENCLAW_GATEWAY_TOKEN.")
    with suppress(KeyboardInterrupt):
        Bridge(sys.argv[1] if sys.argv[1:] else "me", token).run()
