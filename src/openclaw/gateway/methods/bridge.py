"""The methods of a bridge to a chat network."""

import asyncio
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from openclaw import limits
from openclaw.client import protocol
from openclaw.client.protocol import WRITE, Params
from openclaw.engine.batch import WriteBatch
from openclaw.engine.inbound.bridge import Inbound, InboundMessage, StoredInbound
from openclaw.engine.inbound.repeats import reclaim_reply
from openclaw.engine.inbound.senders import UnpairedError
from openclaw.engine.writer import StoreWriter, reading_from, result_of
from openclaw.errors import InvalidInputError
from openclaw.gateway.cluster import remote_runs
from openclaw.gateway.methods.call import Call, Name, method
from openclaw.gateway.methods.pairing import refuse_with_code


@method("inbound.send", WRITE)
def inbound(call: Call, params: InboundMessage) -> "asyncio.Future[Any]":
    message = Inbound(call.gateway.rules, params)
    accepted = _accept(call, message, params)
    return asyncio.ensure_future(_or_code(call, accepted)) if message.needs_approval else accepted


async def _or_code(call: Call, accepted: "asyncio.Future[Any]") -> Any:
    try:
        return await accepted
    except UnpairedError as error:
        await refuse_with_code(call.gateway, error)


async def _dry_run(writer: StoreWriter, message: Inbound) -> dict[str, Any]:
    await result_of(reading_from([writer], message.check))
    return {"sessionKey": message.key}


def _accept(call: Call, message: Inbound, params: InboundMessage) -> "asyncio.Future[Any]":
    writer, key = call.gateway.writer(message.agent_id), message.key
    if params.dry_run:
        return asyncio.ensure_future(_dry_run(writer, message))
    if not params.wait:
        return writer.write(lambda batch: message.store(batch).receipt(), key)
    if params.reply or "/" in params.text:  # A slash command may start a run too.
        write, may_repeat = writer.write(message.store, key), bool(params.idempotency_key)
        return asyncio.ensure_future(_await_replies(call, writer, write, may_repeat=may_repeat))
    return writer.write(lambda batch: message.store(batch).answer(), key)


async def _await_replies(
    call: Call, writer: StoreWriter, write: "asyncio.Future[StoredInbound]", *, may_repeat: bool
) -> dict[str, Any]:
    stored = await write
    key, run_id, result = stored.key, stored.run_id, stored.initial
    if run := call.gateway.runs.get(key, run_id):
        run.waiters.append(lambda: not call.is_gone)
        result = await asyncio.shield(run.ended)
    elif stored.is_repeat and writer.gateway_id:
        result = await remote_runs.result_of_run(writer, key, run_id, bytes.fromhex(run_id))
    if result.is_suspended and may_repeat:
        raise protocol.shutting_down()
    if stored.is_repeat and result.is_delivered and not result.replies:
        is_sent = partial(call.gateway.outbox_sender.is_sent, writer)
        reclaimed = await writer.write(partial(reclaim_reply, key, run_id, is_sent), key)
        result = reclaimed or result
    return stored.answer(result)


class AckParams(Params):
    id: Name | None = None
    ids: Annotated[tuple[Name, ...], Meta(max_length=limits.LIST_ROWS_MAX)] = ()


@method("outbound.ack", WRITE)
async def acknowledge(call: Call, params: AckParams) -> dict[str, Any]:
    by_agent: dict[str, list[int]] = {}
    for item_id in filter(None, [params.id, *params.ids]):
        agent, _, number = item_id.partition(":")
        if not (number.isascii() and number.isdigit() and len(number) < 18):
            raise InvalidInputError(f"{item_id!r} is not the id of an outbound event")
        by_agent.setdefault(agent, []).append(int(number))
    if not by_agent:
        raise InvalidInputError("give id or ids")
    writers = [(call.gateway.writer(agent), numbers) for agent, numbers in by_agent.items()]
    writes = [writer.write(partial(_acknowledge, numbers)) for writer, numbers in writers]
    return {"ok": True, "acked": sum(await asyncio.gather(*writes))}


def _acknowledge(numbers: list[int], batch: WriteBatch) -> int:
    return batch.store.queues.acknowledge(numbers)
