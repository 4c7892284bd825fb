"""Records who the owner is, so that a change of `allowFrom` hands their session to nobody else."""

from functools import partial

import msgspec
from msgspec import Struct

from _fastcore.keys import fold
from openclaw import clock
from openclaw.config.loading import Config
from openclaw.config.settings import Settings
from openclaw.engine import pairing
from openclaw.engine.run_requests import CLIENT_CHANNEL
from openclaw.errors import CorruptStoreError
from openclaw.sessions.access.admission import Admission
from openclaw.sessions.entry import parse_entry
from openclaw.sessions.keys import main_key
from openclaw.sessions.people import People, recipient_id
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.opening import open_at

_STATE = "owner"


class _Record(Struct, order=True):
    at: int
    ids: tuple[str, ...]


def _stored(store: Store) -> _Record | None:
    value = store.state(_STATE)
    return msgspec.json.decode(value, type=_Record) if value else None


def record(store: Store, people: People) -> None:
    """Call it when the owner writes to the store."""
    ids, stored = tuple(sorted(people.owner_ids)), _stored(store)
    if stored is None or stored.ids != ids:
        store.set_state(_STATE, msgspec.json.encode(_Record(clock.now_ms(), ids)))


def recorded_ids(config: Config) -> tuple[str, ...]:
    """The ids of the owner who wrote last to any agent. Empty if none has."""
    settings, records = config.settings, []
    admission = Admission(settings, partial(pairing.is_approved_in, config))
    if People(settings).is_owner_named:
        return ()
    for location in config.configured_locations():
        try:
            if locate(location).exists:
                with open_at(location) as store:
                    records.append(_stored(store) or _replaced_owner(store, settings, admission))
        except CorruptStoreError:
            continue  # That store takes no messages, and must not stop those for other agents.
    return max(filter(None, records), default=_Record(0, ())).ids


def _replaced_owner(store: Store, settings: Settings, admission: Admission) -> _Record | None:
    """A store from before owners were recorded still knows where its main session replies to."""
    main = store.get(main_key(settings, store.location.agent_id))
    delivery = parse_entry(main.entry).delivery if main else None
    if not (delivery and (route := delivery.context) and People(settings).knows_owner):
        return None
    channel = fold(route.channel or "")
    last = f"{channel}:{recipient_id(channel, route.to or '')}"
    is_channel_gone = route.to and channel not in (CLIENT_CHANNEL, *map(fold, settings.channels))
    is_replaced = is_channel_gone or admission.has_dropped(route)
    return _Record(0, (last,)) if is_replaced else None
