"""The methods of a bridge to a chat network."""

import asyncio
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from openclaw import limits
from openclaw.client.protocol import WRITE, Params
from openclaw.engine.batch import Work
from openclaw.engine.inbound.bridge import Inbound, Message, Taken
from openclaw.engine.writer import Desk
from openclaw.errors import InvalidInputError
from openclaw.gateway.cluster import remote_runs
from openclaw.gateway.methods.call import Call, Name, method


@method("inbound.send", WRITE)
def inbound(call: Call, params: Message) -> "asyncio.Future[Any]":
    message = Inbound(call.gateway.rules, params)
    desk, key = call.gateway.desk(message.routed.agent_id), message.routed.stored_key
    if params.reply or "/" in params.text:  # a command may take a run too
        return asyncio.ensure_future(_await_replies(call, desk, desk.write(message.store, key)))
    return desk.write(lambda work: message.store(work).answer(), key)


async def _await_replies(call: Call, desk: Desk, stored: "asyncio.Future[Taken]") -> dict[str, Any]:
    taken = await stored
    run = call.gateway.runs.get(taken.key, taken.run_id)
    if run is None:
        if taken.is_repeat and desk.home:
            receipt = bytes.fromhex(taken.run_id)
            return taken.answer(await remote_runs.ending_of(desk, taken.key, taken.run_id, receipt))
        return taken.answer()
    run.waiters.append(lambda: not call.is_gone)
    return taken.answer(await asyncio.shield(run.ended))


class Ack(Params):
    id: Name | None = None
    ids: Annotated[tuple[Name, ...], Meta(max_length=limits.LIST_ROWS_MAX)] = ()


@method("outbound.ack", WRITE)
async def acknowledge(call: Call, params: Ack) -> dict[str, Any]:
    by_agent: dict[str, list[int]] = {}
    for letter_id in filter(None, [params.id, *params.ids]):
        agent, _, number = letter_id.partition(":")
        if not (number.isascii() and number.isdigit() and len(number) < 18):
            raise InvalidInputError(f"{letter_id!r} is not the id of an outbound event")
        by_agent.setdefault(agent, []).append(int(number))
    if not by_agent:
        raise InvalidInputError("give id or ids")
    desks = [(call.gateway.desk(agent), numbers) for agent, numbers in by_agent.items()]
    counts = await asyncio.gather(*(desk.write(partial(_take_out, each)) for desk, each in desks))
    return {"ok": True, "acked": sum(counts)}


def _take_out(numbers: list[int], work: Work) -> int:
    return work.store.mail.acknowledge(numbers)
