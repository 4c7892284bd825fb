"""Archives, unarchives and deletes, in the store or by RPC methods that Node's gateway has too."""

from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from _fastcore.keys import split
from openclaw.cli import remote, terminal
from openclaw.client.discovery import ConnectionOptions, gateway_serving
from openclaw.client.protocol import ProtocolError
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.engine import commands, opening
from openclaw.errors import BusyError, InvalidInputError, NotFoundError
from openclaw.maintenance import editing
from openclaw.store.locating import is_blank
from openclaw.store.matching import KeyPattern
from openclaw.store.types import Query

if TYPE_CHECKING:
    from openclaw.client.connection import Connection

Operation = Literal["archive", "unarchive", "delete"]
_UNCHANGED = {"archive": "already_archived", "unarchive": "not_archived"}


class EditResult(Struct, omit_defaults=True):
    key: str
    ok: bool
    status: str
    error: str | None = None
    archived: list[str] | None = None  # the packs that hold a deleted session


class Editor(Struct):
    config: Config
    location: Location
    operation: Operation
    dry_run: bool

    def edit(
        self, spellings: dict[str, list[str]], match: str | None, connection: ConnectionOptions
    ) -> dict[str, EditResult]:
        """Edit each session once, and give a result for each typed key or match."""
        named = {typed: keys[0] for typed, keys in spellings.items()}
        if not connection.url:
            named = self._stored_keys(spellings, match)
        distinct = list(dict.fromkeys(named.values()))
        address = gateway_serving(self.config, [self.location], connection)
        if address and self.dry_run and address.is_ours_and_local:
            results = self._previewed(distinct)
        elif address:
            with remote.connect(address, connection.timeout_ms) as gateway:
                results = [self._in_gateway(gateway, key) for key in distinct]
        else:
            results = self._in_store(distinct)
        by_key = {result.key: result for result in results}
        return {typed: by_key[key] for typed, key in named.items()}

    def _stored_keys(self, spellings: dict[str, list[str]], match: str | None) -> dict[str, str]:
        with opening.for_reading(self.location, lambda _: None) as opened, opened.store.snapshot():
            store = opened.store
            if match is not None:
                rows = store.rows(Query(ids=KeyPattern(match).live_ids(store)))
                return {f"{self.location.agent_id} {row.key}": row.key for row in rows}
            return {
                name: next(filter(store.get, keys), keys[0]) for name, keys in spellings.items()
            }

    def _in_store(self, keys: list[str]) -> list[EditResult]:
        """A key that fails does not stop the rest."""
        if is_blank(self.location):
            return [self._result(key, None, NotFoundError()) for key in keys]
        jobs = {key: self._command(key) for key in keys}
        with opening.for_writing(self.location, terminal.warn) as store:
            if self.dry_run:
                outcomes = editing.preview(store, self.config, jobs.values())
            elif self.operation == "delete":
                outcomes = editing.delete(store, self.config, jobs)
            else:
                outcomes = editing.apply(store, self.config, jobs.values())
                store.packs.compact()
        return [self._result(key, *outcome) for key, outcome in zip(keys, outcomes, strict=True)]

    def _previewed(self, keys: list[str]) -> list[EditResult]:
        """What our own gateway would do. Unlike the CLI, it stops a turn in order to delete."""
        jobs = [self._command(key, stop_turn=True) for key in keys]
        with opening.for_reading(self.location, terminal.warn) as opened:
            outcomes = editing.preview(opened.store, self.config, jobs)
        return [self._result(key, *outcome) for key, outcome in zip(keys, outcomes, strict=True)]

    def _command(self, key: str, *, stop_turn: bool = False) -> editing.Command:
        if self.operation == "delete":
            return partial(commands.prepare_delete, key=key, stop_turn=stop_turn)
        return partial(commands.set_archived, key=key, archived=self.operation == "archive")

    def _in_gateway(self, gateway: "Connection", key: str) -> EditResult:
        try:
            return self._result(key, self._call(gateway, key), None)
        except (ProtocolError, BusyError, InvalidInputError, NotFoundError) as error:
            return self._result(key, None, error)

    def _call(self, gateway: "Connection", key: str) -> object:
        """The protocol has no dry run, so a dry run checks the guards here, in the client."""
        agent = {} if split(key)[0] else {"agentId": self.location.agent_id}
        if not gateway.call("sessions.resolve", {"key": key, "allowMissing": True, **agent})["ok"]:
            raise NotFoundError
        found = gateway.call("chat.history", {"sessionKey": key, "limit": 1, **agent})
        params = {"key": key, "expectedSessionId": found["sessionId"], **agent}
        if self.operation == "delete":
            commands.refuse_if_main(self.config.settings, key, "deleted")
            if self.dry_run:
                return True
            answer = gateway.call("sessions.delete", params | {"deleteTranscript": True})
            return answer["deleted"] and (answer["archived"] or True)
        info, archived = found["sessionInfo"], self.operation == "archive"
        if info.get("archived", False) == archived:
            return False
        if not self.dry_run:
            return gateway.call("sessions.patch", params | {"archived": archived})
        if archived:
            commands.refuse_if_main(self.config.settings, key, "archived")
        commands.refuse_if_running(key, info.get("hasActiveRun", False))
        return True

    def _result(self, key: str, done: object, error: BaseException | None) -> EditResult:
        """`done` is false if nothing had to change. After a delete, it may list the packs."""
        if isinstance(error, NotFoundError) or (self.operation == "delete" and not (done or error)):
            return EditResult(key, False, "not_found", "no session has this key")
        if error:
            return EditResult(key, False, "failed", str(error))
        if not done:
            return EditResult(key, True, _UNCHANGED[self.operation])
        if self.dry_run:
            return EditResult(key, True, f"would_{self.operation}")
        packs = (done if isinstance(done, list) else []) if self.operation == "delete" else None
        return EditResult(key, True, f"{self.operation}d", archived=packs)
