"""Access settings that a bridge's message cannot settle, such as those that go by a name."""

import re
from collections.abc import Iterator, Mapping

from _fastcore.keys import fold
from openclaw.config import ids
from openclaw.config.channels import AccountSettings, ChatRule, GuildRule, SenderList
from openclaw.config.settings import Settings
from openclaw.sessions.access.admission import Admission
from openclaw.sessions.access.groups import is_off, style_of
from openclaw.sessions.access.lists import ACCESS_GROUP, is_readable

_CHAT_IDS = {
    "discord": r"\*|\d+",
    "slack": r"\*|(team:\w+:)?(channel:)?([cdg][a-z0-9]*\d[a-z0-9]*|(?-i:[CDG][A-Z]{8,}))",
}
_SENDER_IDS = {
    "telegram": r"\*|(telegram:|tg:)?(user:)?\d+",
    "discord": r"\*|(discord:|pk:)?(user:|role:)?\d+|<@!?\d+>",
    "slack": r"\*|(slack:|team:\w+:)?(user:|<@)?([buw][a-z0-9]*\d[a-z0-9]*|(?-i:[BUW][A-Z]{8,}))>?",
}


class AccessReview:
    """To ignore one of the `blockers` would admit more people. The `warnings` admit fewer."""

    def __init__(self, settings: Settings) -> None:
        self._settings, admission = settings, Admission(settings)
        self._blockers: list[str] = []
        self._warnings: list[str] = []
        for name, own in settings.channels.items():
            for account in (
                admission.default_account(fold(name)),
                *map(ids.account_id, own.accounts),
            ):
                if (rules := admission.rules_of(fold(name), account)).enabled:
                    self._review(fold(name), f"channels.{name}", rules)
                    if fold(name) == "telegram" and account != admission.default_account(
                        "telegram"
                    ):
                        self._review_further_bot(account, rules)
        self.blockers = list(dict.fromkeys(self._blockers))
        self.warnings = list(dict.fromkeys(self._warnings))

    def _review(self, channel: str, where: str, rules: AccountSettings) -> None:
        style = style_of(channel, rules)
        has_plain_rules = rules.groups or rules.group_allow_from or rules.teams
        if style != "groups" and (has_plain_rules or (rules.guilds and rules.channels)):
            self._blockers.append(
                f"{where} has rules for groups beside its {style} (keep only those)"
            )
        if style != "groups" and any(r.allow_from or r.group_allow_from for r in chat_rules(rules)):
            self._blockers.append(f"an entry of {where}.{style} has an allowFrom (write users)")
        if isinstance(rules.channels, dict):
            self._review_keys(
                channel, f"{where}.channels", rules.channels, rules.group_policy == "open"
            )
        self._review_keys(channel, f"{where}.guilds", rules.guilds or {}, False)
        for guild_name, guild in (rules.guilds or {}).items():
            self._review_keys(
                channel, f"{where}.guilds.{guild_name}.channels", guild.channels, False
            )
        for chat in rules.dm.group_channels if rules.dm else ():
            if not _fits(_CHAT_IDS, channel, chat):
                self._warn_of_name(f"{where}.dm.groupChannels", chat)
        for listed in _sender_lists(rules):
            self._review_senders(channel, where, listed)

    def _review_further_bot(self, account: str, rules: AccountSettings) -> None:
        matches = (each.match for each in self._settings.bindings)
        bound = {fold(each.account_id) for each in matches if fold(each.channel) == "telegram"}
        if rules.groups and account != ids.DEFAULT_ACCOUNT and bound.isdisjoint((account, "*")):
            self._warnings.append(
                f"the Telegram account {account} answers in no group until a binding names it"
            )

    def _review_keys(
        self, channel: str, where: str, entries: Mapping[str, ChatRule], is_open: bool
    ) -> None:
        others = entries.get("*")
        for name, rule in entries.items():
            if _fits(_CHAT_IDS, channel, name):
                continue
            if _restricts(rule) and (is_open if others is None else not is_off(others)):
                self._blockers.append(f"{where}.{name} (it restricts by a name: write the id)")
            else:
                self._warn_of_name(where, name)

    def _review_senders(self, channel: str, where: str, listed: SenderList) -> None:
        for entry in (str(each).strip() for each in listed or ()):
            if fold(entry).startswith(ACCESS_GROUP):
                group = self._settings.access_groups.get(entry[len(ACCESS_GROUP) :].strip())
                if not (group and is_readable(group)):
                    cure = "define it in accessGroups, with the type message.senders"
                    self._warnings.append(f"{entry} under {where} matches nobody: {cure}")
            elif not _fits(_SENDER_IDS, channel, entry):
                self._warn_of_name(where, entry)

    def _warn_of_name(self, where: str, name: object) -> None:
        self._warnings.append(
            f"{str(name)!r} under {where} is no id, and matches nothing: write the id"
        )


def _fits(patterns: Mapping[str, str], channel: str, name: object) -> bool:
    return bool(re.fullmatch(patterns.get(channel, ".*"), str(name).strip(), re.IGNORECASE))


def _restricts(rule: ChatRule) -> bool:
    named = [*(rule.users or ()), *(rule.roles or ())]
    has_channels = isinstance(rule, GuildRule) and bool(rule.channels)
    return is_off(rule) or has_channels or bool(named and "*" not in named)


def chat_rules(rules: AccountSettings) -> Iterator[ChatRule]:
    """Every entry of a group, topic, guild, channel or DM."""
    for group in (*(rules.groups or {}).values(), *(rules.direct or {}).values()):
        yield from (group, *group.topics.values())
    for guild in (*(rules.guilds or {}).values(), *(rules.teams or {}).values()):
        yield from (guild, *guild.channels.values())
    yield from rules.channels.values() if isinstance(rules.channels, dict) else ()


def _sender_lists(rules: AccountSettings) -> Iterator[SenderList]:
    yield from (rules.allow_from, rules.group_allow_from)
    for rule in chat_rules(rules):
        yield from (rule.allow_from, rule.group_allow_from, rule.users, rule.roles)
