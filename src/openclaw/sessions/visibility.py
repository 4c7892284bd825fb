"""Who may see which session: one rule for lists, events, search, tools and recall."""

from msgspec import Struct

from _fastcore import flags
from _fastcore.keys import classify, fold, split
from openclaw.config.tools import Reach
from openclaw.sessions.entry import Row, parse_entry
from openclaw.sessions.keys import split_thread
from openclaw.sessions.people import People

OWNER, PEER_PREFIX = "owner", "peer "
_CHAT_FLAGS = flags.GROUP_KIND | flags.CHAT_DIRECT | flags.CHAT_GROUP | flags.CHAT_AMBIGUOUS
_NOT_PRIVATE = (
    flags.GROUP_KIND
    | flags.CHAT_GROUP
    | flags.CHAT_CHANNEL
    | flags.CHAT_AMBIGUOUS
    | flags.SYNTHETIC
    | flags.SPAWNED
    | flags.PROBE
    | flags.INCOGNITO
)


class Operator(Struct, frozen=True):
    """A client with a credential, or the command line."""

    is_admin: bool


class ToolViewer(Struct, frozen=True):
    """The model, in one session."""

    key: str
    agent_id: str
    reach: Reach
    reads_groups: bool  # whether it may read the group sessions of its agent
    other_agents: frozenset[str]  # the agents that a reach of `all` includes


class RecallViewer(Struct, frozen=True):
    """A private conversation, looking for what its person has said elsewhere."""

    key: str
    agent_id: str
    person: str
    people: People
    main_key: str


Viewer = Operator | ToolViewer | RecallViewer


def may_see(viewer: Viewer, row: Row, store_agent: str = "") -> bool:
    """`store_agent` is the agent of a key that names none."""
    if isinstance(viewer, Operator):
        return viewer.is_admin or not row.flags & flags.INCOGNITO
    if row.flags & (flags.INCOGNITO | flags.HIDDEN):
        return False
    agent = split(row.key)[0] or store_agent
    is_own_agent = agent == viewer.agent_id
    if isinstance(viewer, RecallViewer):
        is_other = is_own_agent and row.key != viewer.key
        return is_other and person_of(row, viewer.people, viewer.main_key) == viewer.person
    if is_own_agent and (row.key == viewer.key or viewer.reach in ("agent", "all")):
        return True
    if viewer.reach == "self":
        return False
    if viewer.reach == "all" and agent in viewer.other_agents:
        return True
    entry = parse_entry(row.entry)
    # A chat must not see an operator's fork of it, although the fork names the chat as its parent.
    sees_forks = not classify(viewer.key) & _CHAT_FLAGS or row.key.startswith(f"{viewer.key}:")
    is_fork = sees_forks and viewer.key == entry.parent_session_key
    is_child = is_fork or viewer.key == entry.spawned_by
    # With the scope `global`, all agents' main sessions have that key, so it identifies no parent.
    if is_child and (is_own_agent or viewer.key != "global"):
        return True
    # A sender's id can make the key of a DM look like a group's.
    kind = row.flags & (flags.GROUP_KIND | flags.CHAT_DIRECT | flags.CHAT_AMBIGUOUS)
    is_group = kind == flags.GROUP_KIND and entry.chat_type != "direct"
    return viewer.reads_groups and is_own_agent and is_group and bool(entry.last_interaction_at)


def person_of(row: Row, people: People, main_key: str) -> str | None:
    """Whose private conversation this is, if it is one."""
    if row.flags & _NOT_PRIVATE or not row.flags & flags.AGENT_KEYED:
        return None
    rest = split_thread(split(row.key)[1])[0]
    if not row.flags & flags.CHAT_DIRECT:
        is_owners = rest == main_key or rest.startswith(("dashboard:", "explicit:"))
        return OWNER if is_owners else None
    parts = rest.split(":")
    kind = next((n for n, part in enumerate(parts) if part in ("direct", "dm")), len(parts))
    channel = parts[0] if kind else fold(parse_entry(row.entry).channel or "")
    peer = ":".join(parts[kind + 1 :])
    if people.is_owner_key(channel, peer):
        return OWNER
    if people.is_link_name(peer):
        return f"link {peer}"
    return f"{PEER_PREFIX}{channel}:{parts[1:kind]}:{peer}"
