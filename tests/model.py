"""An OpenAI-compatible server whose answers a test chooses."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request["messages"])
        self.body = request
        self.tools = self.server.tools = [t["function"]["name"] for t in request.get("tools", ())]
        with suppress(ConnectionError):
            self.server.answer(self, request["messages"])

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def piece(self, text):
        self.event({"choices": [{"delta": {"content": text}}]})

    def event(self, chunk):
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def say(self, *texts):
        self.begin()
        for text in texts:
            self.piece(text)
        if self.server.usage:
            self.event({"choices": [], "usage": self.server.usage})
        self.wfile.write(b"data: [DONE]\n\n")

    def call(self, name, arguments):
        call = {"id": "c1", "function": {"name": name, "arguments": arguments}}
        self.begin()
        self.wfile.write(
            json.dumps(
                {"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}
            ).encode()
        )

    def refuse(self, status, message="no", **headers):
        self.begin(status, **headers)
        self.wfile.write(json.dumps({"error": {"message": message}}).encode())

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    """It echoes, and stalls in mid-answer on `hold` until `go` is set.

    On `use TOOL JSON` it calls that tool, and answers with the result.
    """

    request_queue_size = 256
    usage = None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.go = [], threading.Event()
        self.answer = self.echo

    def echo(self, handler, messages):
        last = messages[-1]["content"]
        if messages[0]["content"].startswith("Summarise"):
            handler.say("the summary")
        elif "about to be shortened" in last:
            handler.say("- a note")
        elif messages[-1]["role"] == "tool":
            handler.say(last)
        elif (line := last.splitlines()[-1]).startswith("use "):
            handler.call(*line.split(" ", 2)[1:])
        elif line.startswith("hold") or last.startswith("hold"):
            handler.begin()
            handler.piece("half")
            self.go.wait(30)
            handler.wfile.write(b"data: [DONE]\n\n")
        else:
            handler.say("re: ", last[-200:])

    def config(self, window=200_000, timeout=120, **defaults):
        provider = {
            "baseUrl": f"http://127.0.0.1:{self.server_port}/v1",
            "timeoutSeconds": timeout,
            "models": [{"id": "one", "contextWindow": window}],
        }
        return {
            "models": {"providers": {"mock": provider}},
            "agents": {"defaults": {"model": "mock/one", **defaults}},
        }

    def last_prompt(self):
        return json.dumps(self.requests[-1])


@contextmanager
def running_model():
    with Model() as model:
        threading.Thread(target=model.serve_forever, args=(0.01,), daemon=True).start()
        yield model
        model.go.set()
        model.shutdown()
