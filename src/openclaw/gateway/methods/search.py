"""`sessions.search`."""

from typing import Annotated, Any

from msgspec import Meta

from _fastcore.keys import split
from openclaw import limits
from openclaw.agent.search import start_search
from openclaw.client.protocol import READ, Params
from openclaw.errors import InvalidInputError
from openclaw.gateway.methods.call import Call, Key, Name, Time, method
from openclaw.sessions.entry import Row
from openclaw.sessions.queries import terms_of
from openclaw.sessions.visibility import may_see
from openclaw.store.matching import KeyPattern
from openclaw.store.search.searching import SearchRequest, SearchResults


class SearchParams(Params):
    query: str
    agent_id: Name | None = None
    session_keys: Annotated[list[Key], Meta(max_length=limits.LIST_ROWS_MAX)] | None = None
    limit: Annotated[int, Meta(ge=1, le=limits.HITS_MAX)] = 10
    match: Key | None = None
    any: bool = False
    since: Time = 0
    until: Time = limits.TIME_MS_MAX


@method("sessions.search", READ)
def search(call: Call, params: SearchParams) -> Any:
    gateway = call.gateway
    terms = terms_of(params.query, params.since, params.until, is_any_enough=params.any)
    located = [gateway.locate(key, params.agent_id) for key in params.session_keys or ()]
    agents = {agent for _, _, agent in located}
    if len(agents) > 1:
        raise InvalidInputError("sessionKeys are of several agents: search one at a time")
    if params.session_keys == []:
        return SearchResults([])
    agent = agents.pop() if agents else params.agent_id or gateway.rules.settings.default_agent
    writer, viewer = gateway.writer(agent), call.viewer
    pattern = KeyPattern(params.match) if params.match else None
    keys = {key for _, key, _ in located}

    def admits(row: Row) -> bool:
        owner = split(row.key)[0]
        return (
            may_see(viewer, row)
            and (not keys or row.key in keys)
            and (pattern is None or pattern.matches(row.key))
            and (owner is None or gateway.is_reached_through(owner, agent))
        )

    return start_search(writer, SearchRequest(terms, params.limit, admits, list(keys) or None))
