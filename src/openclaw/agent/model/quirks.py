"""What a provider refuses or demands, as the config or its own errors say."""

import re
from collections.abc import Iterator

from openclaw.config.providers import Compatibility
from openclaw.sessions.models import Model

NO_TOOLS = "tools"
CALLS_NEED_TOOLS = "tool calls without tools"
NO_IMAGES = "images"
NO_STREAM_OPTIONS = "stream_options"
NO_REASONING_BESIDE_TOOLS = "reasoning beside tools"
NO_ADAPTIVE_THINKING = "adaptive thinking"
NO_THOUGHTS = "thoughts"
NEEDS_THOUGHTS = "needs thoughts"
MAX_COMPLETION_TOKENS = "max_completion_tokens"
# These are about one conversation, so they are not remembered for the model.
BAD_IMAGE, BAD_THOUGHTS, SHORT_REPLY = PASSING = "bad image", "bad thoughts", "room for the reply"

SAMPLING = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "seed")
# For each thinking level, the efforts to ask for: the first that the model has not refused.
_EFFORTS = {
    "off": ("none", "minimal", "low"),
    "minimal": ("minimal", "low"),
    "low": ("low", "medium", "high"),
    "medium": ("medium", "high"),
    "high": ("high",),
    "xhigh": ("xhigh", "high"),
    "max": ("max", "xhigh", "high"),
}
EFFORTS = frozenset(effort for each in _EFFORTS.values() for effort in each)

_REFUSED = r"support|unrecognized|unknown|not permitted|not allowed|unexpected|extra|deprecated"
# A quirk is tried if an error matches all of its patterns.
_SIGNS = {
    NO_REASONING_BESIDE_TOOLS: (r"\btools\b", "reasoning_effort"),
    NO_TOOLS: (
        r"support\w* (tool|function)|tools?.? (param|choice) requires"
        r"|\btools?\b.{0,40}(not supported|unsupported)|(unsupported|unrecognized).{0,40}\btools\b",
    ),
    CALLS_NEED_TOOLS: (r"toolConfig|must define.{0,3}tools|without.{0,3}tools",),
    MAX_COMPLETION_TOKENS: ("max_tokens", "max_completion_tokens", _REFUSED),
    SHORT_REPLY: (
        r"max_\w*tokens|in the (completion|output)",
        "too large|exceed|>|less than|at most|maximum",
    ),
    NO_STREAM_OPTIONS: ("stream_options|include_usage",),
    NEEDS_THOUGHTS: ("reasoning_content", "missing|must be passed|required"),
    NO_THOUGHTS: ("reasoning_(content|details)", _REFUSED),
    BAD_THOUGHTS: (r"signature|encrypted.content|reasoning.{0,40}item|item.{0,80}reasoning",),
    NO_ADAPTIVE_THINKING: ("adaptive", r"not supported|unsupported|does not (match|support)"),
    NO_IMAGES: (
        "image|vision|multimodal",
        r"(not|n't|only) support(ed by|ed\b(?! \w)| image| vision)",
    ),
    BAD_IMAGE: ("image|vision|multimodal",),
    **{name: (rf"\b{name}\b",) for name in SAMPLING},
    "stop": (r"""['"`]stop['"`]|stop_sequences|(parameter|argument):? stop""",),
}


def configured(
    model: Model, host: str, compat: Compatibility, *, takes_images: bool
) -> frozenset[str]:
    is_openai = host == "api.openai.com" or host.endswith(".openai.azure.com")
    field = compat.max_tokens_field or (MAX_COMPLETION_TOKENS if is_openai else "max_tokens")
    holds = {
        NO_TOOLS: not compat.supports_tools,
        NO_IMAGES: not takes_images,
        NO_STREAM_OPTIONS: not compat.supports_usage_in_streaming,
        MAX_COMPLETION_TOKENS: field == MAX_COMPLETION_TOKENS,
        NEEDS_THOUGHTS: compat.requires_reasoning_content_on_assistant_messages
        or model[0] == "deepseek"
        or host == "api.deepseek.com",
    }
    supported = (
        () if compat.supports_reasoning_effort is False else compat.supported_reasoning_efforts
    )
    refused = () if supported is None else EFFORTS.difference(supported)
    return frozenset(name for name, does in holds.items() if does).union(refused)


def effort_for(level: str, quirks: frozenset[str]) -> str:
    """The nearest effort that the model takes, or "" to leave the choice to the provider."""
    return next((each for each in _EFFORTS.get(level, ()) if each not in quirks), "")


def suggested_by(error: str, level: str, quirks: frozenset[str]) -> Iterator[str]:
    """The quirks that could explain why a request was refused, the likeliest first."""
    for name, patterns in _SIGNS.items():
        if name not in quirks and all(re.search(each, error, re.IGNORECASE) for each in patterns):
            yield name
    if re.search(r"(?i)effort|reasoning|thinking", error):
        yield from (each for each in _EFFORTS.get(level, ()) if each not in quirks)
