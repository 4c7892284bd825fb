"""Session keys: building them, and reading what the compiled core has classified."""

from _fastcore import flags
from _fastcore.keys import classify, fold, normalize, split, trim
from openclaw import limits
from openclaw.config import ids
from openclaw.config.settings import Settings
from openclaw.errors import InvalidInputError

_THREAD = ":thread:"


def main_key(settings: Settings, agent_id: str) -> str:
    return f"agent:{agent_id}:{settings.main_key}"


def is_main(settings: Settings, key: str) -> bool:
    owner, rest = split(key)
    return key == "global" or (owner is not None and rest == settings.main_key)


def stored_key(settings: Settings, typed: str, agent_id: str | None = None) -> str:
    """The key under which a client's key is stored."""
    if len(typed) > limits.KEY_CHARS_MAX:
        raise InvalidInputError(f"a session key has at most {limits.KEY_CHARS_MAX} characters")
    key = normalize(typed)
    if key in ("", "global", "unknown"):
        return key
    owner, rest = split(key)
    if owner is None and key.startswith("agent:"):
        return key
    selected = agent_id and ids.agent_id(agent_id)
    if rest not in ("main", settings.main_key):
        return key if owner else f"agent:{selected or settings.default_agent}:{key}"
    if settings.session.scope == "global":
        return "global"
    owner = ids.agent_id(owner) if owner else selected or settings.default_agent
    is_main_missing = owner == ids.MAIN_AGENT and owner not in settings.roster
    if is_main_missing and selected in (None, settings.default_agent):
        owner = settings.default_agent
    return main_key(settings, owner)


def thread_key(parent: str, thread_id: str) -> str:
    folded = fold(thread_id)
    return f"{parent}{_THREAD}{folded}" if folded else parent


def split_thread(key: str) -> tuple[str, str]:
    """The parent's key and the thread's id, which is empty if the key names no thread."""
    parent, marker, thread_id = key.rpartition(_THREAD)
    return (parent, trim(thread_id)) if marker else (key, "")


def chat_type(key: str) -> str:
    bits = classify(key)
    if bits & flags.CHAT_DIRECT:
        return "direct"
    if bits & flags.CHAT_GROUP:
        return "group"
    return "channel" if bits & flags.CHAT_CHANNEL else "unknown"


def subagent_depth(key: str) -> int:
    return split(key)[1].split(":")[:-1].count("subagent")
