"""Long jobs: in the gateway that serves a store, which paces them among its commits, or here."""

from typing import Any, TypeVar

import msgspec

from openclaw.client import discovery
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.errors import InvalidInputError, StoreError
from openclaw.library.connections import as_store_error, warn
from openclaw.library.types import Address
from openclaw.maintenance.jobs import CleanupJob, DeleteJob, IndexJob, JobContext, RestoreJob

T = TypeVar("T")

_HAND_OVER = "sessions.maintain"


def perform(config: Config, operation: CleanupJob | RestoreJob, result: type[T]) -> T:
    with as_store_error():
        if address := discovery.local_gateway_serving(config, operation.locations()):
            return msgspec.convert(_call(address, _HAND_OVER, operation), result)
        done = operation.perform(JobContext(config.settings, warn))
    assert isinstance(done, result)
    return done


def delete(config: Config, location: Location, session: Address) -> bool:
    with as_store_error():
        if address := discovery.local_gateway_serving(config, [location]):
            params = {"key": session.key, "agentId": session.agent_id}
            return bool(_call(address, "sessions.delete", params)["deleted"])
        outcome = DeleteJob(location, session.key, None, False).perform(
            JobContext(config.settings, warn)
        )
    if outcome.status == "failed":
        raise InvalidInputError(f"{session.key} is not deleted: {outcome.error}")
    return outcome.ok


def index_in_gateway(config: Config, location: Location) -> bool:
    """False if there is none."""
    if address := discovery.local_gateway_serving(config, [location]):
        _call(address, _HAND_OVER, IndexJob(location))
    return address is not None


def _call(address: discovery.GatewayAddress, method: str, params: object) -> Any:
    from openclaw.client.connection import connected  # only once a gateway is there
    from openclaw.client.protocol import ProtocolError

    try:
        with connected(address) as gateway:
            return gateway.call(method, params)
    except ProtocolError as error:
        kind = StoreError if error.failure.code == "UNAVAILABLE" else InvalidInputError
        raise kind(str(error)) from None
