"""Whether replies may be sent in a session."""

import itertools

from _fastcore import flags
from _fastcore.keys import classify, fold, split
from openclaw.config.session import SendMatch, SendPolicy
from openclaw.sessions.keys import chat_type

_KINDS = ("direct", "dm", "group", "channel")


def may_send(
    policy: SendPolicy | None,
    key: str,
    override: str | None,
    channel: str | None = None,
    kind: str | None = None,
) -> bool:
    """`override` is the row's own setting. A missing channel or kind is read from the key."""
    if override in ("allow", "deny") or policy is None:
        return override != "deny"
    key = fold(key)
    if classify(key) & flags.CHAT_AMBIGUOUS:
        return False
    rest = split(key)[1]
    channel = fold(channel or "") or _channel_of(rest)
    kind = "direct" if kind == "dm" else kind or chat_type(key)
    actions = {rule.action for rule in policy.rules if _fits(rule.match, key, rest, channel, kind)}
    return "deny" not in actions and (bool(actions) or policy.default == "allow")


def _channel_of(rest: str) -> str:
    channel, *others = rest.split(":")
    has_peer = any(part in _KINDS and after for part, after in itertools.pairwise(others))
    return channel if has_peer and channel != "agent" else ""


def _fits(match: SendMatch, key: str, rest: str, channel: str, kind: str) -> bool:
    prefix = fold(match.key_prefix)
    return (
        fold(match.channel) in ("", channel)
        and match.chat_type in (None, kind)
        and key.startswith(fold(match.raw_key_prefix))
        and (key.startswith(prefix) or rest.startswith(prefix))
    )
