"""The rules of one account, with all that it inherits."""

from typing import Any

from msgspec.structs import replace

from _fastcore.keys import fold
from openclaw.config import ids
from openclaw.config.channels import AccountSettings, ChannelSettings, DmSettings

_NO_SETTINGS = ChannelSettings()


def account_rules(
    channels: dict[str, ChannelSettings], channel: str, account: str
) -> AccountSettings:
    """Each key of an account replaces the channel's whole, and that of `channels.defaults`."""
    own = channels.get(channel, _NO_SETTINGS)
    by_id = {ids.account_id(name): each for name, each in own.accounts.items()}
    inherited = [ids.DEFAULT_ACCOUNT] if channel == "whatsapp" else []
    accounts = [by_id[name] for name in (*inherited, account) if name in by_id]
    levels = [channels.get("defaults", _NO_SETTINGS), own, *accounts]
    merged: dict[str, Any] = {
        name: value
        for level in map(_with_current_names, levels)
        for name in AccountSettings.__struct_fields__
        if (value := getattr(level, name)) is not None
    }
    merged["enabled"] = all(each.enabled for each in (*levels[:2], by_id.get(account, own)))
    if channel in channels and channel != "defaults":  # Any section closes its channel.
        merged = {"dm_policy": "pairing", "group_policy": "allowlist"} | merged
    rules = AccountSettings(**merged)
    return _as_on_telegram(rules, own) if channel == "telegram" else rules


def _with_current_names(level: AccountSettings) -> AccountSettings:
    dm = level.dm or DmSettings()
    return replace(
        level,
        dm_policy=level.dm_policy or dm.policy,
        allow_from=dm.allow_from if level.allow_from is None else level.allow_from,
        groups=level.rooms if level.groups is None else level.groups,
    )


def _as_on_telegram(rules: AccountSettings, channel: ChannelSettings) -> AccountSettings:
    """An account's `*` cannot open what its channel has limited to some people."""
    named = [each for each in channel.allow_from or () if fold(str(each)) not in ("", "*")]
    if named and rules.allow_from is not channel.allow_from:
        own = tuple(each for each in rules.allow_from or () if fold(str(each)) != "*")
        if len(own) < len(rules.allow_from or ()):
            rules = replace(rules, allow_from=own or channel.allow_from)
    if rules.groups == {} and len(channel.accounts) <= 1:
        rules = replace(rules, groups=channel.groups)
    return rules


def default_account(settings: ChannelSettings | None) -> str:
    settings = settings or _NO_SETTINGS
    accounts = sorted(map(ids.account_id, settings.accounts))
    if settings.default_account or not accounts or ids.DEFAULT_ACCOUNT in accounts:
        return ids.account_id(settings.default_account)
    return accounts[0]
