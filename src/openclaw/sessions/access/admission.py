"""Who may write to the gateway through a bridge, and who may give it commands."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial

from _fastcore.keys import fold
from openclaw.config import ids
from openclaw.config.channels import AccountSettings, SenderId
from openclaw.config.settings import Settings
from openclaw.sessions.access import accounts, groups
from openclaw.sessions.access.groups import Access, GroupCheck
from openclaw.sessions.access.lists import Sender, expanded, has_sender, is_qualified
from openclaw.sessions.entry import Route
from openclaw.sessions.people import plain_id, recipient_id


class Admission:
    def __init__(
        self, settings: Settings, is_approved: Callable[[Sender], bool] = lambda _: False
    ) -> None:
        """`is_approved` says whether a sender has paired, which the config does not know."""
        self._commands, self._access_groups = settings.commands, settings.access_groups
        self._channels = {fold(name): channel for name, channel in settings.channels.items()}
        self._is_approved = is_approved
        self.rules_of = lru_cache(1024)(partial(accounts.account_rules, self._channels))

    def expand(self, channel: str, entries: Iterable[SenderId]) -> Iterable[str]:
        return expanded(channel, entries, self._access_groups)

    def _has(self, entries: Iterable[SenderId], sender: Sender, *, wildcard: bool = True) -> bool:
        return has_sender(self.expand(sender.channel, entries), sender, wildcard=wildcard)

    def access(self, sender: Sender) -> Access | None:
        """What the config says of a sender. None if it refuses them."""
        rules = self.rules_of(sender.channel, sender.account)
        if not rules.enabled:
            return None
        if sender.group is None:
            return self._to_dm(sender, rules)
        expand, is_configured = (
            partial(self.expand, sender.channel),
            sender.channel in self._channels,
        )
        return GroupCheck(rules, sender, expand, is_configured=is_configured).access()

    def admits(self, sender: Sender) -> bool:
        access = self.access(sender)
        return bool(access and (not access.needs_approval or self._is_approved(sender)))

    def _to_dm(self, sender: Sender, rules: AccountSettings) -> Access | None:
        own = groups.entry_for(rules.direct, sender.id, "*")
        topics = groups.topic_rules(own, sender.thread)
        policy, narrowed = (
            (own and own.dm_policy) or rules.dm_policy,
            groups.nearest("allow_from", *topics, own),
        )
        listed = rules.allow_from if narrowed is None else narrowed
        is_shut = (
            policy == "disabled"
            or (rules.dm and not rules.dm.enabled)
            or groups.is_off(own)
            or groups.is_off(*topics)
        )
        if is_shut or (own and own.require_topic and not sender.thread):
            return None
        needs_approval = not (
            (policy is None and listed is None) or self._has(listed or (), sender)
        )
        if needs_approval and (policy != "pairing" or narrowed is not None):
            return None
        agent_id, prompt = (
            groups.nearest("agent_id", *topics),
            groups.nearest("system_prompt", *topics, own),
        )
        return Access(True, False, needs_approval, agent_id or "", prompt or "")

    def has_dropped(self, route: Route) -> bool:
        """Whether a DM's route leads to a person who may not write any more."""
        channel = fold(route.channel or "")
        peer = recipient_id(channel, route.to or "")
        if not peer or is_qualified(peer):
            # Node's route may name a conversation, as `channel:1`, and not its person.
            return False
        account = ids.account_id(route.account_id or self.default_account(channel))
        return not self.admits(
            Sender(channel, account, peer, None, fold(str(route.thread_id or "")))
        )

    def is_owner(self, sender: Sender) -> bool:
        return self._has(self._commands.owner_allow_from, sender, wildcard=False)

    def may_command(self, sender: Sender, access: Access, *, has_own_session: bool) -> bool:
        lists = {fold(name): each for name, each in self._commands.allow_from.items()}
        if (decisive := lists.get(sender.channel, lists.get("*"))) is not None:
            return self._has(decisive, sender)
        if self.is_owner(sender):
            return True
        if has_own_session and self.rules_of(sender.channel, sender.account).allow_from is None:
            return True
        return access.is_listed and not self._has_owners(sender.channel)

    def _has_owners(self, channel: str) -> bool:
        owners = set(map(plain_id, self._commands.owner_allow_from)) - {"", "*"}
        return any(":" not in owner or owner.startswith(f"{channel}:") for owner in owners)

    def may_move_route(self, sender: Sender) -> bool:
        """If `allowFrom` names one person, nobody else may redirect the main session's replies."""
        listed = self.rules_of(sender.channel, sender.account).allow_from
        named = [each for each in listed or () if each != "*"]
        return len(named) != 1 or self._has(named, sender)

    def default_account(self, channel: str) -> str:
        return accounts.default_account(self._channels.get(channel))
