"""The DM policy of each channel and account."""

from collections.abc import Iterator

from _fastcore.keys import fold
from openclaw.config import ids
from openclaw.config.channels import AccountSettings, ChannelSettings
from openclaw.config.settings import Settings
from openclaw.gateway.security.findings import Finding, Path, name_of, setting
from openclaw.gateway.security.senders import ANY_CHANNEL, Senders

_NO_ACCOUNT = ""  # No account has this id, so it gets the channel's own rules.


def check(settings: Settings, senders: Senders) -> Iterator[Finding]:
    spelled = {fold(name): name for name in settings.channels}
    for channel in dict.fromkeys([*senders.channels, ANY_CHANNEL]):
        path = "channels", spelled.get(channel, channel)
        yield from _check(channel, path, senders.admission.rules_of(channel, _NO_ACCOUNT))
        for name, own in settings.channels.get(path[1], ChannelSettings()).accounts.items():
            if own.dm_policy or own.allow_from is not None:
                rules = senders.admission.rules_of(channel, ids.account_id(name))
                yield from _check(channel, (*path, "accounts", name), rules)


def _check(channel: str, path: Path, rules: AccountSettings) -> Iterator[Finding]:
    if not rules.enabled:
        return
    check_id, where = f"channels.{channel}.dm", name_of(path)
    place = "a channel without settings" if channel == ANY_CHANNEL else name_of(path[1:])
    listed = rules.allow_from or ()
    named = [sender for sender in listed if fold(str(sender)) != "*"]
    by_list = (*path, "dmPolicy"), "allowlist"
    only_named = setting(by_list, ((*path, "allowFrom"), named or ["<sender id>"]))
    if rules.dm_policy == "disabled":
        if channel != ANY_CHANNEL:
            yield Finding(
                f"{check_id}.disabled",
                "info",
                f"DMs are off on {place}",
                f"The dmPolicy of {where} is disabled, so every DM is refused.",
                f"{only_named}, if DMs are wanted.",
            )
    elif len(named) < len(listed):
        yield Finding(
            f"{check_id}.open",
            "critical",
            f"Anyone may send DMs on {place}",
            f"The allowFrom of {where} has *, so anyone can talk to the agent, at your cost.",
            f"{only_named}.",
        )
    elif rules.dm_policy == "open":
        yield Finding(
            f"{check_id}.open_invalid",
            "warn",
            f"DMs on {place} are called open, but are not",
            f"The dmPolicy of {where} is open, but without * in allowFrom only those listed pass.",
            f"{setting(by_list)}, which is how it acts.",
        )
    elif rules.dm_policy is None and rules.allow_from is None and channel == ANY_CHANNEL:
        yield Finding(
            f"{check_id}.unlisted",
            "info",
            f"Only the bridge decides who may send DMs on {place}",
            "A channel with no section in the config admits whomever a bridge forwards.",
            f"{setting(by_list)} to admit only those listed.",
        )
