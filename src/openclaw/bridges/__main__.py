"""The process of one bridge. The gateway starts it, and ends it by closing its stdin."""

import asyncio
import os
import sys
import traceback
from importlib import import_module

import msgspec

from openclaw.bridges.link import GatewayLink
from openclaw.bridges.network import BadSetupError, Network, report
from openclaw.client.bridging import EXIT_FOR_GOOD, BridgeStart, missing_extra
from openclaw.errors import ConfigError, OpenClawError


async def _obey(stdin: asyncio.StreamReader, network: Network) -> None:
    while await stdin.readline():
        try:
            await network.probe()
            report("probed")
        except Exception as error:
            report("probed", _described(error))


async def _run() -> None:
    stdin, loop = asyncio.StreamReader(), asyncio.get_running_loop()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stdin), sys.stdin)
    start = msgspec.json.decode(await stdin.readline(), type=BridgeStart)
    if problem := missing_extra(start.spec.channel):
        raise BadSetupError(problem)
    from openclaw.bridges.forwarding import Forwarder  # It needs a library of the extra.

    network: Network = import_module(f"openclaw.bridges.{start.spec.channel}").connect(start)
    link = await GatewayLink.open(start.url, start.token)
    forwarder = Forwarder(start, link, network)
    jobs = (
        _obey(stdin, network),
        link.listen(forwarder.outgoing.add),
        network.receive(forwarder),
        forwarder.watch(),
    )
    done, _ = await asyncio.wait(
        map(asyncio.create_task, jobs), return_when=asyncio.FIRST_COMPLETED
    )
    await forwarder.finish()
    for task in done:
        task.result()


def _described(error: BaseException) -> str:
    """Another program's message may quote a person, so only its type and place are given."""
    if isinstance(error, OpenClawError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {os.path.basename(frame.filename)}, line {frame.lineno}"


async def _main() -> None:
    status = 0
    try:
        await _run()
    except Exception as error:
        report("failed", _described(error))
        status = EXIT_FOR_GOOD if isinstance(error, BadSetupError | ConfigError) else 1
    os._exit(status)  # A network's library may have tasks that do not end when they are cancelled.


asyncio.run(_main())
