"""Whether a group message names the assistant in its text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from _fastcore.keys import fold
from openclaw.config.channels import AccountSettings, MentionScope
from openclaw.config.settings import Settings

_INVISIBLE = re.compile("[\u200b-\u200f\u202a-\u202e\u2060-\u206f]")
_TEXT_CHARS_MAX = 8000  # An operator's pattern may be slow, so it sees no more than this.


class MentionPatterns:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._of_agent = lru_cache(None)(self._compile)

    def match(self, text: str, agent_id: str, rules: AccountSettings, chat_id: str) -> bool:
        scope, patterns = rules.mention_patterns, self._of_agent(agent_id)
        if isinstance(scope, MentionScope):
            denied, allowed = (
                {fold(str(each)) for each in ids} for ids in (scope.deny_in, scope.allow_in)
            )
            if chat_id in denied or (scope.mode == "deny" and chat_id not in allowed):
                return False
        elif scope:  # A few channels list patterns of their own.
            patterns = (*patterns, *_compiled(scope))
        visible = _INVISIBLE.sub("", text[:_TEXT_CHARS_MAX])
        return any(pattern.search(visible) for pattern in patterns)

    def _compile(self, agent_id: str) -> tuple[re.Pattern[str], ...]:
        agent, shared = self._settings.roster[agent_id], self._settings.messages.group_chat
        for listed in (agent.group_chat.mention_patterns, shared.mention_patterns):
            if listed is not None:
                return tuple(_compiled(listed))
        words = r"\s+".join(map(re.escape, agent.identity.name.split()))
        name = [rf"(?<!\w)@?{words}(?!\w)"] if words else []
        return tuple(_compiled((*name, *filter(None, [re.escape(agent.identity.emoji.strip())]))))


def _compiled(patterns: tuple[str, ...]) -> Iterator[re.Pattern[str]]:
    """As in Node, an invalid pattern is skipped."""
    for pattern in filter(str.strip, patterns):
        # JavaScript names a group without the P, and a backspace is a `\b` that JSON has eaten.
        ours = re.sub(r"\(\?<(?=\w)", "(?P<", pattern).replace("\b", r"\b")
        with suppress(re.error, OverflowError):
            yield re.compile(ours, re.IGNORECASE)
