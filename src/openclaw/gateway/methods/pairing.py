"""Gives a stranger a pairing code, and lets an operator approve it."""

from functools import partial
from typing import Any

from _fastcore.keys import fold
from openclaw import clock
from openclaw.client.protocol import ADMIN, Params
from openclaw.engine import pairing
from openclaw.engine.batch import WriteBatch
from openclaw.engine.inbound.senders import UnpairedError, refusal
from openclaw.engine.writer import StoreWriter
from openclaw.gateway.methods.call import Call, Name, method
from openclaw.gateway.state import Gateway


def _writer(gateway: Gateway) -> StoreWriter:
    return gateway.writer(gateway.rules.settings.default_agent)


async def refuse_with_code(gateway: Gateway, error: UnpairedError) -> None:
    def job(batch: WriteBatch) -> pairing.PairingRequest | None:
        batch.claim(pairing.CLAIM)
        return pairing.request(batch.store, error.sender, error.spelled_id, batch.now)

    request = await _writer(gateway).write(job)
    if request is None:
        raise refusal(error.sender.channel)
    is_new = request.last_seen_at == request.created_at
    raise refusal(error.sender.channel, pairingCode=request.code, isNewRequest=is_new)


@method("pairing.list", ADMIN)
async def list_requests(call: Call, params: Params) -> dict[str, Any]:
    requests = await _writer(call.gateway).look_up(partial(pairing.waiting, now=clock.now_ms()))
    return {"requests": [{"channel": each.channel, **each.described()} for each in requests or ()]}


class PairingParams(Params):
    channel: Name
    code: Name


async def _settle(call: Call, params: PairingParams, *, approve: bool) -> dict[str, Any]:
    def job(batch: WriteBatch) -> pairing.PairingRequest:
        batch.claim(pairing.CLAIM)
        return pairing.settle(
            batch.store, fold(params.channel), params.code, None, batch.now, approve=approve
        )

    request = await _writer(call.gateway).write(job)
    return {"channel": request.channel, **request.described()}


@method("pairing.approve", ADMIN)
async def approve(call: Call, params: PairingParams) -> dict[str, Any]:
    return await _settle(call, params, approve=True)


@method("pairing.dismiss", ADMIN)
async def dismiss(call: Call, params: PairingParams) -> dict[str, Any]:
    return await _settle(call, params, approve=False)
