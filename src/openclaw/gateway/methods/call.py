"""What a method is, and what it knows of its caller."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

import msgspec
from msgspec import Meta, Struct

from openclaw import limits
from openclaw.client.protocol import ADMIN, Params, missing_scope, viewer_with
from openclaw.engine.writer import StoreWriter
from openclaw.gateway.hub import Client
from openclaw.gateway.methods.node_fields import IGNORED_PARAMS
from openclaw.gateway.state import Gateway
from openclaw.sessions.visibility import Operator

Key = Annotated[str, Meta(min_length=1, max_length=limits.KEY_CHARS_MAX)]
Time = Annotated[int, Meta(ge=0, le=limits.TIME_MS_MAX)]
Name = Annotated[str, Meta(min_length=1, max_length=limits.ID_CHARS_MAX)]
Thinking = Literal["off", "minimal", "low", "medium", "high", "xhigh", "adaptive", "max"]
Function = TypeVar("Function", bound=Callable[..., Any])


class Call(Struct, frozen=True):
    gateway: Gateway
    scopes: frozenset[str]
    client: Client | None  # None over HTTP
    transport: asyncio.BaseTransport | None = None  # only over HTTP

    @property
    def viewer(self) -> Operator:
        return viewer_with(self.scopes)

    def require(self, scope: str) -> None:
        if scope not in self.scopes:
            raise missing_scope(scope)

    @property
    def is_gone(self) -> bool:
        if self.client:
            return self.client.is_gone
        return not self.transport or self.transport.is_closing()

    def locate(self, typed: str, agent_id: str | None) -> tuple[StoreWriter, str, str]:
        found = self.gateway.locate(typed, agent_id)
        if not found[0].is_visible_to(self.viewer):
            raise missing_scope(ADMIN)
        return found

    def in_order(self, job: Coroutine[Any, Any, Any]) -> "asyncio.Future[Any]":
        """Hold this connection's later requests, or they would overtake the job process's write."""
        future = asyncio.ensure_future(job)
        if self.client:
            self.client.barrier = future
        return future

    def require_admin(self) -> None:
        self.require(ADMIN)


class Accepted(Struct):
    """A first answer, with a second to come under the same id."""

    payload: Any
    final: "asyncio.Future[Any]"


class KeyParams(Params):
    key: Key
    agent_id: Name | None = None


class LenientParams(Struct, rename="camel", kw_only=True):
    """Params that ignore unknown fields, for methods to which clients send extra ones."""


class Method(Struct, frozen=True):
    scope: str | None  # the least that any call needs; the method may ask for more
    params: "msgspec.json.Decoder[Any]"
    run: Callable[[Call, Any], Any]
    is_async: bool


METHODS: dict[str, Method] = {}


def method(name: str, scope: str | None) -> Callable[[Function], Function]:
    """Register a function of `(call, params)` that returns a payload or a future of one."""

    def register(run: Function) -> Function:
        params = get_type_hints(run)["params"]
        if ignored := [(each, Any, None) for each in IGNORED_PARAMS.get(name, "").split()]:
            params = msgspec.defstruct(params.__name__, ignored, bases=(params,), kw_only=True)
        decoder = msgspec.json.Decoder(params)
        METHODS[name] = Method(scope, decoder, run, inspect.iscoroutinefunction(run))
        return run

    return register
