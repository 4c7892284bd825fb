"""Shortens old tool results in the prompt. The transcript is never changed here."""

from msgspec.structs import replace

from _fastcore.glob import Globs
from openclaw.agent.context.reading import ContextItem, ModelContext
from openclaw.config.quantities import parse_duration
from openclaw.config.turns import Pruning
from openclaw.sessions.models import estimate_tokens

_RECENT_ANSWERS = 3
_TRIM_FROM_SHARE, _CLEAR_FROM_SHARE = 0.3, 0.5
_TRIM_OVER_CHARS, _TRIM_KEEPS_CHARS = 4000, 1500
_CLEAR_FROM_CHARS = 50_000


def pruned(context: ModelContext, settings: Pruning, window: int, now: int) -> ModelContext:
    """Shortens old tool results, once the provider's cache of the prompt has lapsed anyway."""
    if settings.mode == "off":
        return context
    items = list(context.items)
    answers = [index for index, item in enumerate(items) if item.role == "assistant"]
    if len(answers) < _RECENT_ANSWERS:
        return context
    if now - items[answers[-1]].at < parse_duration(settings.ttl, "m"):
        return context
    first = next((index for index, item in enumerate(items) if item.role == "user"), len(items))
    first_recent = answers[-_RECENT_ANSWERS]
    old = [index for index in range(first, first_recent) if _is_prunable(items[index], settings)]
    tokens = sum(item.tokens for item in items)

    def rewrite(index: int, text: str) -> None:
        nonlocal tokens
        tokens += estimate_tokens(text) - items[index].tokens
        items[index] = replace(items[index], text=text, tokens=estimate_tokens(text))

    for index in old if tokens >= _TRIM_FROM_SHARE * window else ():
        if len(text := items[index].text) > _TRIM_OVER_CHARS:
            rewrite(index, f"{text[:_TRIM_KEEPS_CHARS]}\n[...]\n{text[-_TRIM_KEEPS_CHARS:]}")
    old_chars = sum(len(items[index].text) for index in old)
    if settings.hard_clear.enabled and old_chars >= _CLEAR_FROM_CHARS:
        for index in old:
            if tokens >= _CLEAR_FROM_SHARE * window:
                rewrite(index, settings.hard_clear.placeholder)
    return ModelContext(context.summary, items)


def _is_prunable(item: ContextItem, settings: Pruning) -> bool:
    def is_in(patterns: tuple[str, ...]) -> bool:
        return Globs(map(str.lower, patterns)).first([item.tool.lower()])[0] >= 0

    tools = settings.tools
    return item.role == "toolResult" and not is_in(tools.deny) and is_in(tools.allow or ("*",))
