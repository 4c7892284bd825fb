"""The settings of the built-in bridges, and which accounts get one."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from _fastcore.keys import fold
from openclaw.config import ids, network
from openclaw.config.loading import Config
from openclaw.config.secrets import read_secret_file, reveal_setting
from openclaw.config.section import Section
from openclaw.errors import ConfigError

# For each network: its API, and the setting and variable of each token that it needs.
NETWORKS = {
    "telegram": ("https://api.telegram.org", {"botToken": "TELEGRAM_BOT_TOKEN"}),
    "discord": ("https://discord.com/api/v10", {"token": "DISCORD_BOT_TOKEN"}),
    "slack": (
        "https://slack.com/api",
        {"botToken": "SLACK_BOT_TOKEN", "appToken": "SLACK_APP_TOKEN"},
    ),
}


class ImplicitMentions(Section, frozen=True):
    reply_to_bot: bool = True
    thread_participation: bool = True


class BridgeAccount(Section, frozen=True):
    # These are resolved for each account, so that a missing variable stops only its own bridge.
    bot_token: object = None
    app_token: object = None
    token: object = None
    token_file: object = None
    api_root: object = None
    proxy: object = None
    mode: object = None
    allow_bots: object = None
    ignore_other_mentions: object = None
    implicit_mentions: ImplicitMentions | None = None
    enabled: bool | None = None
    bridge: bool | None = None  # False for an operator who runs a bridge of their own.


class BridgeChannel(BridgeAccount, frozen=True):
    accounts: dict[str, BridgeAccount] = field(default_factory=dict)


class BridgeSettings(Section, frozen=True):
    channels: dict[str, BridgeChannel] = field(default_factory=dict)


class BridgeSpec(Struct, frozen=True, kw_only=True):
    """All that a bridge's process is told of its account."""

    channel: str
    account: str
    problem: str = ""  # why it cannot start
    delivers_for: tuple[str, ...] = ()  # The default account's bridge also has "", for none named.
    tokens: tuple[str, ...] = ()
    api_root: str = ""
    proxy: str | None = None
    authorities: dict[str, str] = {}  # the variables that name certificate authorities
    allows_bots: bool = False
    ignores_other_mentions: bool = False
    implicit_mentions: ImplicitMentions = field(default_factory=ImplicitMentions)


def bridge_specs(config: Config, default_account: Callable[[str], str]) -> Iterator[BridgeSpec]:
    for name, own in config.read(BridgeSettings)[0].channels.items():
        if (channel := fold(name)) not in NETWORKS:
            continue
        accounts = {ids.account_id(key): each for key, each in own.accounts.items()}
        variable = next(iter(NETWORKS[channel][1].values()))
        has_token = own.bot_token or own.token or own.token_file or config.variables.get(variable)
        if has_token or not accounts:
            accounts.setdefault(ids.DEFAULT_ACCOUNT, BridgeAccount())
        for account, settings in accounts.items():
            if False not in (own.enabled, settings.enabled, _nearest("bridge", settings, own)):
                try:
                    spec = _spec(config, channel, account, settings, own)
                except ConfigError as error:
                    spec = BridgeSpec(channel=channel, account=account, problem=str(error))
                unclaimed = sorted({"", ids.DEFAULT_ACCOUNT}.difference(accounts))
                others = unclaimed if account == default_account(channel) else ()
                yield replace(spec, delivers_for=(account, *others))


def _nearest(name: str, account: BridgeAccount, channel: BridgeChannel) -> Any:
    return getattr(channel if getattr(account, name) is None else account, name)


def _spec(
    config: Config, channel: str, account: str, settings: BridgeAccount, own: BridgeChannel
) -> BridgeSpec:
    is_first = account == ids.DEFAULT_ACCOUNT
    where = f"channels.{channel}" + ("" if is_first else f".accounts.{account}")

    def text(name: str, setting: str) -> str:
        return reveal_setting(_nearest(name, settings, own), config, f"{where}.{setting}")

    if channel == "slack" and text("mode", "mode").lower() not in ("", "socket"):
        raise ConfigError(
            f"only Socket Mode is supported: set {where}.mode to socket, and its appToken"
        )
    tokens = []
    for setting, variable in NETWORKS[channel][1].items():
        # Two accounts with one token would take each other's messages, so none is inherited.
        levels = (settings, own) if is_first else (settings,)
        found = (_token(config, level, setting, where) for level in levels)
        token = next(filter(None, found), "") or (is_first and config.variables.get(variable)) or ""
        if not token.strip():
            cure = f"set {where}.{setting}" + (f" or {variable}" if is_first else "")
            raise ConfigError(f"it has no token: {cure}, or {where}.bridge to false")
        tokens.append(token.strip())
    defaults = config.read(BridgeSettings)[0].channels.get("defaults", own)
    root = text("api_root", "apiRoot").rstrip("/") or NETWORKS[channel][0]
    return BridgeSpec(
        channel=channel,
        account=account,
        tokens=tuple(tokens),
        api_root=root,
        proxy=text("proxy", "proxy") or network.proxy_for(root, config.variables),
        authorities=network.authorities(config.variables),
        allows_bots=str(_nearest("allow_bots", settings, own)).strip().lower() == "true",
        ignores_other_mentions=_nearest("ignore_other_mentions", settings, own) is True,
        implicit_mentions=_nearest("implicit_mentions", settings, own)
        or defaults.implicit_mentions
        or ImplicitMentions(),
    )


def _token(config: Config, level: BridgeAccount, setting: str, where: str) -> str:
    if setting == "botToken" and (
        path := reveal_setting(level.token_file, config, f"{where}.tokenFile")
    ):
        return read_secret_file(path, config)
    written = {"botToken": level.bot_token, "appToken": level.app_token, "token": level.token}
    return reveal_setting(written[setting], config, f"{where}.{setting}")
