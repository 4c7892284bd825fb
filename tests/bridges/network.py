"""What the stand-ins for the chat networks share. Each follows its network's API reference."""

import asyncio
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Sent:
    chat: str
    thread: str
    text: str  # as the network has received it, in its dialect
    request: dict = field(compare=False, repr=False, default=None)


class StandIn:
    """`ann` and `bob` are users, and `room` is a group that has the bot in it."""

    def __init__(self):
        self.sent, self.typing, self.downloads = [], [], []
        self.blocked = set()  # the users who have blocked the bot
        self.faults = []  # The next attempts to send get these statuses. None lets one through.
        self.files, self.sockets = {}, []
        self.is_down = False
        self.loop = asyncio.new_event_loop()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(20)

    def texts(self):
        return [each.text for each in self.sent]

    def next_fault(self):
        return self.faults.pop(0) if self.faults else None

    def go_down(self):
        self.is_down = True
        for transport in self.connections():
            self.loop.call_soon_threadsafe(transport.abort)

    def connections(self):
        return [each.transport for each in self._runner.server.connections if each.transport]

    @contextmanager
    def running(self):
        @web.middleware
        async def outage(request, handler):
            return web.Response(status=502) if self.is_down else await handler(request)

        async def listen():
            app = web.Application(middlewares=[outage])
            app.add_routes(self.routes())
            self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", 0).start()
            self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

        thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        thread.start()
        self.run(listen())
        try:
            yield self
        finally:
            self.run(self._runner.cleanup())
            self.loop.call_soon_threadsafe(self.loop.stop)
            thread.join()
            self.loop.close()


def units(text):
    return len(text.encode("utf-16-le")) // 2
