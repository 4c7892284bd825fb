"""A secret in the config: the text itself, or a reference to a variable or a file."""

import msgspec
from msgspec import field

from openclaw.config.loading import Config
from openclaw.config.section import Section, Word
from openclaw.errors import ConfigError


class SecretRef(Section, frozen=True):
    source: str
    id: str
    provider: str = ""


Secret = str | SecretRef


class _SecretSource(Section, frozen=True):
    path: str = ""
    mode: Word = "json"


class _SecretSources(Section, frozen=True):
    providers: dict[str, _SecretSource] = field(default_factory=dict)


class SecretSettings(Section, frozen=True):
    secrets: _SecretSources = field(default_factory=_SecretSources)


def reveal(secret: Secret, config: Config) -> str:
    if isinstance(secret, str):
        return secret.strip()
    if (source := secret.source.strip().lower()) == "file":
        return _from_file(secret, config).strip()
    value = config.variables.get(secret.id) if source == "env" else None
    if value is None:
        raise ConfigError(
            f"a secret comes from the {secret.source} source {secret.id}; only a file, or an "
            "environment variable that is set, can be read"
        )
    return value.strip()


def reveal_setting(value: object, config: Config, where: str) -> str:
    """Reveal a setting that was loaded unchecked, so that a fault in it stops only its user."""
    try:
        secret = msgspec.convert(value or "", Secret)
    except msgspec.ValidationError:
        raise ConfigError(f"{where} must be text, or a reference with source and id") from None
    if isinstance(secret, str):
        return config.variables.substitute(secret, where).strip()
    try:
        return reveal(secret, config)
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from None


def read_secret_file(path: str, config: Config) -> str:
    try:
        with open(config.paths.expand(path), encoding="utf-8-sig") as file:
            return file.read()
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise ConfigError(f"the secret file {path} cannot be read ({cause})") from None


def _from_file(secret: SecretRef, config: Config) -> str:
    source = config.read(SecretSettings)[0].secrets.providers.get(secret.provider)
    if not (source and source.path):
        raise ConfigError(f"secrets.providers.{secret.provider} needs a path")
    text = read_secret_file(source.path, config)
    if source.mode == "singlevalue":
        return text
    try:
        value = msgspec.json.decode(text)
        for part in secret.id.split("/")[1:]:  # The id is a JSON pointer.
            value = value[part.replace("~1", "/").replace("~0", "~")]
        return msgspec.convert(value, str)
    except (ValueError, LookupError, TypeError):
        raise ConfigError(f"{source.path} must be JSON with text at {secret.id}") from None
