"""Senders who have asked to be let in, and those who were. The default agent's store has both."""

import os

import msgspec
from msgspec import Struct

from openclaw import clock, limits
from openclaw.config.loading import Config
from openclaw.errors import NotFoundError
from openclaw.sessions.access.lists import Sender
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.opening import open_at

CLAIM = "pairing"  # A batch claims this name before it changes a request.
_REQUESTS, _APPROVED = "pairing requests", "paired "
_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # It has no letter that looks like a digit.
_CODE_CHARS = 8
_LIFE_MS = 60 * clock.MINUTE_MS


class PairingRequest(Struct):
    channel: str
    account: str
    id: str  # as the network spells it
    code: str
    created_at: int
    last_seen_at: int

    def described(self) -> dict[str, object]:
        times = {
            "createdAt": clock.to_iso(self.created_at),
            "lastSeenAt": clock.to_iso(self.last_seen_at),
        }
        return {"id": self.id, "code": self.code, **times, "meta": {"accountId": self.account}}


def _name(channel: str, account: str, sender_id: str) -> str:
    return f"{_APPROVED}{channel} {account} {sender_id.lower()}"


def is_approved(store: Store, sender: Sender) -> bool:
    return store.state(_name(sender.channel, sender.account, sender.id)) is not None


def is_approved_in(config: Config, sender: Sender) -> bool:
    """For a caller that has no store open."""
    if not locate(location := config.location(config.settings.default_agent)).exists:
        return False
    with open_at(location) as store:
        return is_approved(store, sender)


def set_approved(store: Store, channel: str, account: str, sender_id: str, approved: bool) -> None:
    store.set_state(_name(channel, account, sender_id), b"true" if approved else None)


def approved(store: Store) -> list[tuple[str, ...]]:
    """The channel, account and id of each approved sender."""
    names = (name for name, _ in store.side_table("state") if name.startswith(_APPROVED))
    return [tuple(name.removeprefix(_APPROVED).split(" ", 2)) for name in names]


def approved_in(config: Config) -> list[tuple[str, ...]]:
    """For a caller that has no store open."""
    if not locate(location := config.location(config.settings.default_agent)).exists:
        return []
    with open_at(location) as store:
        return approved(store)


def waiting(store: Store, now: int) -> list[PairingRequest]:
    stored = msgspec.json.decode(store.state(_REQUESTS) or b"[]", type=list[PairingRequest])
    return [each for each in stored if abs(now - each.created_at) < _LIFE_MS]


def save(store: Store, requests: list[PairingRequest]) -> None:
    store.set_state(_REQUESTS, msgspec.json.encode(requests) if requests else None)


def request(store: Store, sender: Sender, spelled: str, now: int) -> PairingRequest | None:
    """The sender's request, old or new. None if as many wait as may."""
    requests = waiting(store, now)
    here = [
        each
        for each in requests
        if (each.channel, each.account) == (sender.channel, sender.account)
    ]
    own = next((each for each in here if each.id.lower() == sender.id), None)
    if own is None and len(here) >= limits.PAIRING_REQUESTS_MAX:
        return None
    if own is None:
        code = "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in os.urandom(_CODE_CHARS))
        requests.append(
            own := PairingRequest(sender.channel, sender.account, spelled, code, now, now)
        )
    own.last_seen_at = max(now, own.created_at + 1) if own in here else now
    save(store, requests)
    return own


def settle(
    store: Store, channel: str, code: str, account: str | None, now: int, *, approve: bool
) -> PairingRequest:
    """Approve or dismiss the request that has this code."""
    requests = waiting(store, now)
    for each in requests:
        if (each.channel, each.code) == (channel, code.strip().upper()) and account in (
            None,
            each.account,
        ):
            save(store, [other for other in requests if other is not each])
            if approve:
                set_approved(store, channel, each.account, each.id, True)
            return each
    raise NotFoundError(
        f"no request on {channel} has the code {code[:20]!r}; a code lasts an hour: "
        f"see `openclaw pairing list {channel}`"
    )
