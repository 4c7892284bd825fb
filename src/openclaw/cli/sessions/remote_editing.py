"""Archive, unarchive and delete by the methods that Node's gateway has too."""

from typing import TYPE_CHECKING

from _fastcore.keys import split
from openclaw.client.protocol import ProtocolError
from openclaw.config.settings import Settings
from openclaw.maintenance.editing import EditResult, Operation, not_found, predict

if TYPE_CHECKING:
    from openclaw.client.connection import Connection


def edit_remotely(
    gateway: "Connection",
    settings: Settings,
    operation: Operation,
    key: str,
    agent_id: str,
    dry_run: bool,
) -> EditResult:
    agent = {} if split(key)[0] else {"agentId": agent_id}
    try:
        if not gateway.call("sessions.resolve", {"key": key, "allowMissing": True, **agent})["ok"]:
            return not_found(key)
        found = gateway.call("chat.history", {"sessionKey": key, "limit": 1, **agent})
        outcome = predict(
            settings, operation, key, is_archived=found["sessionInfo"].get("archived", False)
        )
        if dry_run or outcome.status != f"would_{operation}":
            return outcome
        params = {"key": key, "expectedSessionId": found["sessionId"], **agent}
        if operation != "delete":
            gateway.call("sessions.patch", params | {"archived": operation == "archive"})
            return EditResult(key, True, f"{operation}d")
        result = gateway.call("sessions.delete", params | {"deleteTranscript": True})
    except ProtocolError as error:
        return EditResult(key, False, "failed", str(error))
    return (
        EditResult(key, True, "deleted", archived=result["archived"])
        if result["deleted"]
        else not_found(key)
    )
