"""The settings of model providers, and the providers that need no settings."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from openclaw.config.section import Section, Word

_Positive = Annotated[int, Meta(ge=1, le=2**31)]

CHAT_COMPLETIONS, RESPONSES = "openai-completions", "openai-responses"
MESSAGES = "anthropic-messages"


class Compatibility(Section, frozen=True):
    supports_tools: bool = True
    supports_usage_in_streaming: bool = True
    supports_reasoning_effort: bool | None = None
    supported_reasoning_efforts: tuple[Word, ...] | None = None
    requires_reasoning_content_on_assistant_messages: bool = False
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    thinking_format: Word = ""


class ModelLimits(Section, frozen=True):
    id: str
    api: Word = ""
    max_tokens: _Positive | None = None
    reasoning: bool | None = None
    input: tuple[Word, ...] | None = None
    compat: Compatibility = field(default_factory=Compatibility)


class ProviderEndpoint(Section, frozen=True):
    base_url: object = None
    # These are resolved for each turn, so a missing variable stops only this provider's turns.
    api_key: object = None
    headers: object = None
    api: Word = ""
    auth_header: bool = False  # The key goes in `Authorization`, whatever the API's habit is.
    timeout_seconds: _Positive | None = None  # without any data from the provider
    models: tuple[ModelLimits, ...] = ()


class Providers(Section, frozen=True):
    providers: dict[str, ProviderEndpoint] = field(default_factory=dict)


class AuthOrder(Section, frozen=True):
    order: dict[str, tuple[str, ...]] = field(default_factory=dict)


class KnownProvider(Struct, frozen=True):
    base_url: str
    variables: tuple[str, ...]  # These may hold its key. With none, it needs no key.
    api: Word = CHAT_COMPLETIONS


KNOWN_PROVIDERS = {
    "anthropic": KnownProvider("https://api.anthropic.com", ("ANTHROPIC_API_KEY",), MESSAGES),
    "openai": KnownProvider("https://api.openai.com/v1", ("OPENAI_API_KEY",), RESPONSES),
    "google": KnownProvider(
        "https://generativelanguage.googleapis.com/v1beta",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "google-generative-ai",
    ),
    "openrouter": KnownProvider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "cerebras": KnownProvider("https://api.cerebras.ai/v1", ("CEREBRAS_API_KEY",)),
    "deepseek": KnownProvider("https://api.deepseek.com", ("DEEPSEEK_API_KEY",)),
    "fireworks": KnownProvider("https://api.fireworks.ai/inference/v1", ("FIREWORKS_API_KEY",)),
    "groq": KnownProvider("https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
    "huggingface": KnownProvider(
        "https://router.huggingface.co/v1", ("HUGGINGFACE_HUB_TOKEN", "HF_TOKEN")
    ),
    "minimax": KnownProvider("https://api.minimax.io/anthropic", ("MINIMAX_API_KEY",), MESSAGES),
    "mistral": KnownProvider("https://api.mistral.ai/v1", ("MISTRAL_API_KEY",)),
    "moonshot": KnownProvider("https://api.moonshot.ai/v1", ("MOONSHOT_API_KEY", "KIMI_API_KEY")),
    "together": KnownProvider("https://api.together.xyz/v1", ("TOGETHER_API_KEY",)),
    "xai": KnownProvider("https://api.x.ai/v1", ("XAI_API_KEY",)),
    "zai": KnownProvider("https://api.z.ai/api/paas/v4", ("ZAI_API_KEY", "Z_AI_API_KEY")),
    "ollama": KnownProvider("http://127.0.0.1:11434", (), "ollama"),
}

# Node reaches these through a person's subscription, each with a provider to use in its place.
SUBSCRIPTION_PROVIDERS = {
    "claude-cli": "anthropic",
    "codex": "openai",
    "codex-cli": "openai",
    "openai-codex": "openai",
    "github-copilot": "openai",
    "google-gemini-cli": "google",
    "google-antigravity": "google",
}
