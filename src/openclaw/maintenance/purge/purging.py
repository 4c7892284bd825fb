"""The steps of a purge, over all the stores that it concerns."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext

from _fastcore.keys import split
from openclaw import clock, files
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.engine.rules import Rules
from openclaw.engine.workspace import EXPORTS_DIRECTORY
from openclaw.errors import StoreError
from openclaw.maintenance.purge import erasing
from openclaw.maintenance.purge.media import Media
from openclaw.maintenance.purge.person import PersonSearch, blocks_of
from openclaw.maintenance.purge.remains import Remains, other_copies
from openclaw.maintenance.purge.target import Purged, PurgeTarget
from openclaw.sessions.authorship import Person
from openclaw.store import tombstones
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.opening import open_at

OpenStore = Callable[[Location], AbstractContextManager[Store]]


class Purge:
    """Stores are opened one at a time, because two of them may share a lock."""

    def __init__(self, config: Config, open_store: OpenStore, *, dry_run: bool) -> None:
        self._config, self._open, self._dry_run = config, open_store, dry_run
        self.result = Purged()

    def _note(self, places: Iterable[str]) -> None:
        self.result.may_still_hold = list(dict.fromkeys([*self.result.may_still_hold, *places]))

    def _note_damage(self, problem: str) -> None:
        self._note([f"a damaged pack: {problem}"])

    def targets_of_person(
        self, locations: list[Location], person: Person
    ) -> dict[Location, PurgeTarget]:
        search = PersonSearch(Rules(self._config), person)
        for location in locations:
            try:
                opening.refuse_unless_imported(location, databases := locate(location))
            except StoreError as error:
                self.result.not_imported.append(str(error))
            if databases.exists:
                with self._open(location) as store:
                    search.add(store, self._note_damage, finishes=True)
        targets, self.result.unknown_authorship = search.result()
        return targets

    def run(self, targets: dict[Location, PurgeTarget], advance: Callable[[int], None]) -> bool:
        """Return whether there was anything to do. `advance` counts two steps for each store."""
        self.erase_media(targets, names_remains=True)
        now, rules, was_unfinished = clock.now_ms(), Rules(self._config), False
        if not self._dry_run:
            self._remember_person(targets, now)
        for location, target in targets.items():
            with self._open(location) as store:
                erasure = erasing.Erasure(store, target)
                shared = sorted({copy.key for copy in target.shared})
                found = erasure.found | _erased_before(store, target)
                self.result.purged += sorted(found)
                self.result.messages_erased_in += shared
                was_unfinished |= erasing.is_unfinished(store)
                advance(1)
                if not self._dry_run:
                    if erasure.found or target.person:
                        erasure.run(rules, now)
                    self._note(erasing.finish(store))
                    self.result.unfinished |= erasing.is_unfinished(store)
                self.result.notes += erasure.notes
                self._note(_out_of_reach(store, rules, erasure, has_erased=bool(found or shared)))
                advance(1)
        return bool(self.result.purged or self.result.messages_erased_in or was_unfinished)

    def _remember_person(self, targets: dict[Location, PurgeTarget], now: int) -> None:
        """Every store learns of all the keys first, so that a second run still finds children."""
        # A key such as `global` is left out, since it names another session in each store.
        keys = {key for target in targets.values() for key in target.keys if split(key)[0]}
        for location, target in targets.items():
            if person := target.person:
                with self._open(location) as store, store.transaction():
                    tombstones.add(store, "parent", keys, now)
                    tombstones.add(store, "person", person.ids, now)
                    tombstones.add(store, "link", filter(None, [person.name]), now)

    def erase_media(self, targets: dict[Location, PurgeTarget], *, names_remains: bool) -> None:
        """One scan of all that stays finds both the media in use and the places to name."""
        media, wanted = Media(self._config.paths.state), set[str]()
        for location, target in targets.items() if media.paths else ():
            with open_at(location) as store:
                wanted |= media.named_in(erased_events(store, target))
        if not (wanted or names_remains):
            return
        keys = {key for target in targets.values() for key in target.live_keys()}
        person = next((target.person for target in targets.values()), None)
        remains = Remains(keys, person, media)
        known = {
            location.database: location for location in (*self._config.all_locations(), *targets)
        }
        for location in known.values():
            if locate(location).exists:
                try:
                    with open_at(location) as store:
                        remains.add(store, targets.get(location, PurgeTarget()), self._note_damage)
                except StoreError as error:
                    self._note([f"the store of agent {location.agent_id}, since {error}"])
        self._note(remains.places())
        for name in sorted(wanted):
            if name in remains.media_in_use:
                self._note([f"{media.paths[name]}, which another session refers to"])
            elif not self._dry_run:
                files.remove(media.paths[name])


def expire(store: Store, config: Config, target: PurgeTarget, before: int) -> list[str]:
    """Erase what `eraseAfter` has chosen from an open store, and return where it may remain."""
    purge, rules = Purge(config, lambda _: nullcontext(store), dry_run=False), Rules(config)
    purge.erase_media({store.location: target}, names_remains=False)
    erasure = erasing.Erasure(store, target)
    erasure.run(rules, before)
    return list(_out_of_reach(store, rules, erasure, has_erased=False))


def _out_of_reach(
    store: Store, rules: Rules, erasure: erasing.Erasure, *, has_erased: bool
) -> Iterator[str]:
    yield from erasure.out_of_reach()
    yield from other_copies(store)
    workspace = rules.workspace(store.location.agent_id)
    if has_erased and workspace.has_unmarked_notes():
        yield f"the memory files in {workspace.path} that name no session"
    if has_erased and any(files.scan(exports := f"{workspace.path}/{EXPORTS_DIRECTORY}")):
        yield f"the trajectory exports in {exports}"


def erased_events(store: Store, target: PurgeTarget) -> Iterator[bytes]:
    for session in target.sessions(store):
        yield from blocks_of(session)
    for session in target.shared_sessions(store):
        for transcript in session.transcripts:
            marked = target.marked(session.key, transcript)
            yield from (line for line, _, is_erased in marked if is_erased)


def _erased_before(store: Store, target: PurgeTarget) -> set[str]:
    """The keys that an interrupted purge has taken out of the store."""
    if not erasing.is_unfinished(store):
        return set()
    known = tombstones.Tombstones(store)
    return {key for key in target.keys if known.purged_at("key", key)}
