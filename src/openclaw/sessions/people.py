"""Who a sender is: identity links, and the owner."""

import json
import re
from collections.abc import Iterable, Iterator

from _fastcore.keys import fold, trim
from openclaw.config.channels import SenderId
from openclaw.config.settings import Settings
from openclaw.sessions.access.lists import expanded, is_qualified


def plain_id(sender: SenderId) -> str:
    """Normalise the spellings that a list may use: `tg:1`, `user:1` and `discord:user:1`."""
    return re.sub(r"^([a-z][^:]*:)?user:", r"\1", re.sub("^tg:", "telegram:", fold(str(sender))))


def recipient_id(channel: str, to: SenderId) -> str:
    """A person's id on a channel, from any spelling of it. Node writes `telegram:1`."""
    return plain_id(to).removeprefix(f"{channel}:")


class People:
    def __init__(self, settings: Settings, recorded_owner: Iterable[str] = ()) -> None:
        self._links: dict[str, tuple[int, str]] = {}
        self._names: dict[str, tuple[str, ...]] = {}
        for order, (name, senders) in enumerate(settings.session.identity_links.items()):
            if fold(name):
                self._names[fold(name)] = senders
                for sender in senders:
                    self._links.setdefault(fold(sender), (order, fold(name)))
        listed = set(map(plain_id, settings.commands.owner_allow_from)) - {"", "*"}
        self._admitted = set(_admitted(settings))
        self.owner_ids = listed or set(recorded_owner) or self._only_person_admitted()
        self.is_owner_named, self.knows_owner = bool(listed), bool(self.owner_ids)
        self._owner_names = {name for name in map(self._name_of_id, self.owner_ids) if name}

    def linked_name(self, channel: str, peer: str) -> str | None:
        """The first identity link that lists a sender. Both arguments are folded."""
        qualified = self._links.get(f"{channel}:{peer}")
        bare = None if is_qualified(peer) else self._links.get(peer)
        return min(filter(None, (qualified, bare)), default=(0, None))[1]

    def is_link_name(self, peer: str) -> bool:
        return peer in self._names

    def linked_ids(self, name: str) -> list[str]:
        """The folded ids of a link, without those that an earlier link has taken."""
        return [sender for sender, (_, owner) in self._links.items() if owner == name]

    def peer_on(self, name: str, channel: str) -> str | None:
        """The id that a link gives its person on a channel, as it is written."""
        ids = (trim(sender).partition(":") for sender in self._names[name])
        return next((peer for place, _, peer in ids if peer and place.lower() == channel), None)

    def is_owner(self, channel: str, peer: str) -> bool:
        """Whether a sender's DMs belong in the main session while `dmScope` is unset."""
        owners = self.owner_ids
        if f"{channel}:{peer}" in owners or (peer in owners and not is_qualified(peer)):
            return True
        return self.linked_name(channel, peer) in self._owner_names

    def is_owner_key(self, channel: str, peer: str) -> bool:
        """`is_owner` for the last part of a DM's key, which may be an identity link's name."""
        return peer in self._owner_names or self.is_owner(channel, peer)

    def owner_peers(self) -> set[str]:
        """Every last part that the key of one of the owner's DMs can have."""
        ids = {each.partition(":")[2] if is_qualified(each) else each for each in self.owner_ids}
        linked = (each for name in self._owner_names for each in self.linked_ids(name))
        return ids | self._owner_names | {each.partition(":")[2] or each for each in linked}

    def _name_of_id(self, sender: str) -> str | None:
        channel, colon, peer = sender.partition(":")
        return self.linked_name(channel, peer if colon else sender)

    def _only_person_admitted(self) -> set[str]:
        persons = {self._name_of_id(sender) or sender for sender in self._admitted}
        is_open = any(sender.endswith(":*") for sender in self._admitted)
        return self._admitted if len(persons) == 1 and not is_open else set()

    def owner_advice(self) -> str | None:
        """What to tell the operator if only they can say who the owner is."""
        channels = [sender.partition(":")[0] for sender in self._admitted]
        ids = sorted(self._admitted)
        if self.is_owner_named or not ids or any(sender.endswith(":*") for sender in ids):
            return None
        are_owners = [self.is_owner(*sender.split(":", 1)) for sender in ids]
        if self.knows_owner and not any(are_owners):
            return (
                f"allowFrom no longer admits the owner, {', '.join(sorted(self.owner_ids))}, so no "
                "DM reaches the main session and its memory. To hand them to someone else, add "
                f"to the config: {owner_line(ids if len(ids) == 1 else ['CHANNEL:ID'])}"
            )
        if len(set(channels)) == len(channels) and not all(are_owners):
            return (
                f"{', '.join(ids)} may be one person or several, so they do not share the main "
                f"session. If they are all the owner, add to the config: {owner_line(ids)}"
            )
        return None


def _admitted(settings: Settings) -> Iterator[str]:
    for name, channel in settings.channels.items():
        prefix = f"{fold(name)}:"
        for account in (channel, *channel.accounts.values()):
            listed = account.allow_from or (account.dm and account.dm.allow_from) or ()
            for sender in expanded(fold(name), listed, settings.access_groups):
                if peer := recipient_id(fold(name), sender):
                    yield prefix + peer


def owner_line(ids: list[str]) -> str:
    return f'"commands": {json.dumps({"ownerAllowFrom": ids})}'
