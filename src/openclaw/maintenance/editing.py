"""Runs the engine's commands on many sessions, with no gateway."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any

from openclaw import clock
from openclaw.batching import batched
from openclaw.config.loading import Config
from openclaw.engine.batch import Outcome, WriteBatch, run_batch
from openclaw.engine.rules import Rules
from openclaw.errors import BusyError
from openclaw.store.contract import Store
from openclaw.store.packing import move_to_pack
from openclaw.store.packs import reasons

Command = Callable[[WriteBatch], Any]


def preview(store: Store, config: Config, commands: Iterable[Command]) -> list[Outcome]:
    """What each command would return or raise. Nothing is stored."""
    rules = Rules(config)
    with store.snapshot():
        return [WriteBatch(store, rules).attempt(command) for command in commands]


def apply(store: Store, config: Config, commands: Iterable[Command]) -> list[Outcome]:
    rules = Rules(config)
    with store.transaction():
        parts = [run_batch(WriteBatch(store, rules), part) for part in batched(commands)]
    return list(chain(*parts))


def delete(store: Store, config: Config, prepare: Mapping[str, Command]) -> list[Outcome]:
    """Pack each session that its `prepare_delete` accepts. An outcome lists the pack's path."""
    with store.transaction():
        outcomes = dict(zip(prepare, apply(store, config, prepare.values()), strict=True))
        keys = [key for key, (exists, _) in outcomes.items() if exists]
        ids, revision = sorted(store.live_ids(keys)), store.barrier()
    store.packs.compact()
    move_to_pack(store, ids, lambda _: reasons.DELETED, revision=revision, now=clock.now_ms())
    store.release_space()
    paths = {pack.id: store.packs.storage.path(pack.name) for pack in store.pack_index.packs()}
    for key in keys:
        if store.get(key):
            outcomes[key] = None, BusyError(f"{key} was written to meanwhile: try again")
        else:
            outcomes[key] = [paths[store.pack_index.of_key(key)[0].pack]], None
    return [(packs or [], error) for packs, error in outcomes.values()]
