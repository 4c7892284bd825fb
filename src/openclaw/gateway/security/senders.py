"""Who may write, found by putting senders through the gateway's own admission and routing."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec import Struct

from _fastcore.keys import fold, trim
from openclaw.config import ids
from openclaw.config.channels import GuildRule, SenderList
from openclaw.config.settings import BindingMatch, Settings
from openclaw.sessions.access.admission import Admission
from openclaw.sessions.access.lists import Sender, is_qualified
from openclaw.sessions.access.review import chat_rules
from openclaw.sessions.people import plain_id, recipient_id
from openclaw.sessions.routing import Chat, MessageSource, Routed, Router, is_direct

# The settings under this name apply to every channel that has none of its own.
ANY_CHANNEL = "defaults"
OWNER = "the owner"
_STRANGERS = ("a stranger", "another stranger")
_OTHER_ACCOUNT = "an-account-without-settings"


class AdmittedSender(Struct, frozen=True):
    """Someone whose DM is admitted."""

    channel: str
    person: str  # the same for all ids of the owner, and of an identity link
    is_stranger: bool  # No setting names this sender.
    routed: Routed


class Senders:
    def __init__(
        self,
        settings: Settings,
        recorded_owner: Iterable[str] = (),
        approved: Sequence[tuple[str, ...]] = (),
    ) -> None:
        self._settings, self._approved = settings, approved
        self._router = Router(settings, recorded_owner)
        self.admission = Admission(settings)
        self.people = self._router.people
        self.channels = _named_channels(settings) or [ANY_CHANNEL]
        self.admitted: list[AdmittedSender] = []
        for channel in self.channels:
            for account in self._accounts(channel):
                self.admitted += self._dm_senders(channel, account)

    def group_channels(self) -> list[str]:
        """Return the channels whose groups admit someone other than the one DM sender."""
        known = {sender.person for sender in self.admitted} or {OWNER}
        return [
            channel
            for channel in self.channels
            if any(
                self._person(channel, sender) not in known
                for account in self._accounts(channel)
                for sender in self._group_senders(channel, account)
            )
        ]

    def _matches(self, channel: str) -> list[BindingMatch]:
        matches = (each.match for each in self._settings.bindings if each.type != "acp")
        return [match for match in matches if fold(match.channel) == channel]

    def _accounts(self, channel: str) -> set[str]:
        channels = self._settings.channels.items()
        listed = (name for key, own in channels if fold(key) == channel for name in own.accounts)
        bound = (match.account_id for match in self._matches(channel))
        paired = (account for its_channel, account, _ in self._approved if its_channel == channel)
        named = map(ids.account_id, chain(listed, bound, paired))
        return {ids.DEFAULT_ACCOUNT, _OTHER_ACCOUNT, *named}

    def _dm_senders(self, channel: str, account: str) -> Iterator[AdmittedSender]:
        rules, matches = self.admission.rules_of(channel, account), self._matches(channel)
        if not rules.enabled or rules.dm_policy == "disabled":
            return
        # Bindings are case-sensitive, but allow lists are not.
        peers = (trim(str(each.peer.id)) for each in matches if each.peer and is_direct(each.peer))
        bound = {fold(peer): peer for peer in peers if peer not in ("", "*")}
        senders = self._listed(channel, rules.allow_from)
        if rules.dm_policy == "pairing":
            senders |= {each[2] for each in self._approved if each[:2] == (channel, account)}
        if self.admission.admits(Sender(channel, account, _STRANGERS[0], None)):
            senders |= {*_STRANGERS, *bound}
        places = {("", "", ()), *((each.guild_id, each.team_id, each.roles) for each in matches)}
        for sender in senders:
            for guild, team, roles in places:
                source = MessageSource(
                    channel=channel,
                    account_id=account,
                    peer=Chat("direct", bound.get(sender, sender)),
                    guild_id=guild,
                    team_id=team,
                    member_role_ids=roles,
                )
                person, routed = self._person(channel, sender), self._router.route(source)
                yield AdmittedSender(channel, person, sender in _STRANGERS, routed)

    def _group_senders(self, channel: str, account: str) -> Iterator[str]:
        rules = self.admission.rules_of(channel, account)
        entries = list(chat_rules(rules))
        lists = [rules.allow_from, rules.group_allow_from]
        lists += (each for rule in entries for each in (rule.allow_from, rule.users))
        roles = tuple(
            str(role).removeprefix("role:") for each in entries for role in each.roles or ()
        )
        guilds = rules.guilds or {"": GuildRule()}
        places = [
            (fold(name), fold(chat).rpartition("channel:")[2])
            for name, guild in guilds.items()
            for chat in (*guild.channels, *(rules.groups or ()), *(rules.channels or ()), "*")
        ]
        for sender in chain(_STRANGERS, *(self._listed(channel, each) for each in lists)):
            attempts = (
                Sender(channel, account, sender, c, guild=g, roles=roles) for g, c in places
            )
            if any(map(self.admission.admits, attempts)):
                yield sender

    def _listed(self, channel: str, senders: SenderList) -> set[str]:
        entries = self.admission.expand(channel, senders or ())
        return {recipient_id(channel, each) for each in entries} - {"", "*"}

    def _person(self, channel: str, sender: str) -> str:
        if self.people.is_owner(channel, sender):
            return OWNER
        name = self.people.linked_name(channel, sender)
        return f"link {name}" if name else f"{channel}:{sender}"


def are_several(admitted: Iterable[AdmittedSender]) -> bool:
    return len({sender.person for sender in admitted}) > 1


def described(admitted: list[AdmittedSender]) -> str:
    if open_to_all := {sender.channel for sender in admitted if sender.is_stranger}:
        return f"anyone on {listing(open_to_all)}"
    count = len({sender.person for sender in admitted})
    return f"{count} people on {listing(sender.channel for sender in admitted)}"


def listing(channels: Iterable[str]) -> str:
    return ", ".join("any channel" if c == ANY_CHANNEL else c for c in sorted(set(channels)))


def _named_channels(settings: Settings) -> list[str]:
    """Return the channels that the config names anywhere. The audit takes them to be in use."""
    people = chain(settings.commands.owner_allow_from, *settings.session.identity_links.values())
    names = chain(
        settings.channels,
        (binding.match.channel for binding in settings.bindings if binding.type != "acp"),
        (each.partition(":")[0] for each in map(plain_id, people) if is_qualified(each)),
    )
    return sorted(set(map(fold, names)) - {"", ANY_CHANNEL})
