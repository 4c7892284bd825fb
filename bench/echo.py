"""A WebSocket server that only answers: the most that the gateway's libraries allow."""

import sys

import uvloop
from aiohttp import WSMsgType, web


async def handle(request):
    socket = web.WebSocketResponse(compress=False, decode_text=False)
    await socket.prepare(request)
    async for message in socket:
        reply = b'{"type":"res","id":"0","ok":true,"payload":%b}' % message.data
        await socket.send_frame(reply, WSMsgType.TEXT)
    return socket


async def ready(_):
    return web.Response()


if __name__ == "__main__":
    app = web.Application()
    app.router.add_get("/", handle)
    app.router.add_get("/readyz", ready)
    web.run_app(
        app, host="127.0.0.1", port=int(sys.argv[-1]), print=None, loop=uvloop.new_event_loop()
    )
