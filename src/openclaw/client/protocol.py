"""The frames of the wire protocol, and its errors."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from openclaw import errors
from openclaw.errors import InvalidInputError, OpenClawError
from openclaw.sessions.visibility import Operator

VERSION = 4
READ, WRITE, ADMIN = "operator.read", "operator.write", "operator.admin"
INCLUDED = {READ: {READ}, WRITE: {READ, WRITE}, ADMIN: {READ, WRITE, ADMIN}}

_VIEWERS = (Operator(is_admin=False), Operator(is_admin=True))
_NO_PARAMS = Raw(b"{}")

encode = msgspec.json.Encoder().encode


class Request(Struct, gc=False):
    type: str = ""
    id: str = ""
    method: str = ""
    params: Raw = _NO_PARAMS


class _Success(Struct, tag="res", gc=False):
    id: str
    ok: bool
    payload: Any


class Params(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    pass


class Failure(Struct, rename="camel", omit_defaults=True):
    code: str
    message: str
    details: dict[str, Any] | None = None
    retryable: bool | None = None
    retry_after_ms: int | None = None


class ProtocolError(OpenClawError):
    def __init__(self, failure: Failure, payload: Any = None) -> None:
        super().__init__(failure.message)
        self.failure, self.payload = failure, payload

    def original(self) -> OpenClawError:
        """The error that a job raised in the gateway's job process."""
        usual = errors.StoreError if self.failure.code == "UNAVAILABLE" else InvalidInputError
        name = (self.failure.details or {}).get("errorType", "")
        return getattr(errors, name, usual)(str(self))


def unavailable(message: str, retry_after_ms: int = 1000) -> ProtocolError:
    return ProtocolError(Failure("UNAVAILABLE", message, None, True, retry_after_ms))


def shutting_down() -> ProtocolError:
    return unavailable("the gateway is shutting down")


def with_included(scopes: Iterable[str]) -> frozenset[str]:
    return frozenset().union(*map(INCLUDED.__getitem__, scopes))


def viewer_with(scopes: frozenset[str]) -> Operator:
    return _VIEWERS[ADMIN in scopes]


def missing_scope(scope: str) -> errors.NotAllowedError:
    details = {"code": "MISSING_SCOPE", "missingScope": scope, "requiredScopes": [scope]}
    return errors.NotAllowedError(f"this needs the scope {scope}", **details)


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, ProtocolError):
        return error.failure
    if isinstance(error, InvalidInputError):
        code = "FORBIDDEN" if isinstance(error, errors.NotAllowedError) else "INVALID_REQUEST"
        return Failure(code, str(error), error.details or None)
    if isinstance(error, errors.NotFoundError | errors.ConfigError):
        return Failure("INVALID_REQUEST", str(error))
    if isinstance(error, OpenClawError | OSError):
        return unavailable(str(error)).failure
    errors.log_unexpected(error)
    return Failure("UNAVAILABLE", "the gateway failed on this request: see its log")


def failure_of_job(error: BaseException) -> Failure:
    failure = failure_of(error)
    failure.details = {**(failure.details or {}), "errorType": type(error).__name__}
    return failure


def success(request_id: str, payload: Any) -> bytes:
    return encode(_Success(request_id, True, payload))


def refusal(request_id: str, failure: Failure, payload: Any = None) -> bytes:
    frame = {"type": "res", "id": request_id, "ok": False, "error": failure}
    return encode(frame | {"payload": payload} if payload else frame)


def event(name: str, payload: Any) -> bytes:
    return encode({"type": "event", "event": name, "payload": payload})
