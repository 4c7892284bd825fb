"""Finds all that one person has in an install, for a purge or an export."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse

import msgspec
from msgspec import Struct

from _fastcore import flags
from _fastcore.keys import classify, normalize
from openclaw.config.paths import Location
from openclaw.engine.rules import Rules
from openclaw.maintenance.purge.target import Copy, PurgeTarget, all_sessions
from openclaw.sessions import authorship
from openclaw.sessions.authorship import UNKNOWN_CHANNEL, Person
from openclaw.sessions.entry import Route, parse_entry
from openclaw.sessions.events import LOCAL_SENDER, parse_event
from openclaw.sessions.keys import is_main
from openclaw.store.contract import Store
from openclaw.store.packs import reasons
from openclaw.store.tombstones import Tombstones
from openclaw.store.types import Session


class Mentions:
    """Looks for a person's ids in stored JSON, as whole words in any letter case."""

    def __init__(self, person: Person) -> None:
        self._words = [msgspec.json.encode(each)[1:-1] for each in person.bare_ids]
        choices = b"|".join(map(re.escape, self._words))
        # A bare JSON number is a count or a time, unless it is a sender's id.
        self._pattern = re.compile(
            rb'(?:(?<![0-9a-z])(?<!":)|(?<=id":))(?:%b)(?![0-9a-z])' % choices
        )

    def are_in(self, blocks: Iterable[bytes]) -> bool:
        folded = (
            b.lower() if b.isascii() else b.decode(errors="replace").lower().encode()
            for b in blocks
        )
        likely = (block for block in folded if any(word in block for word in self._words))
        return any(map(self._pattern.search, likely))


class _Seen(Struct, gc=False):
    """What one copy of a session has to do with the person."""

    location: Location
    copy: Copy
    parents: set[str]
    is_whole: bool = False  # All of it is the person's.
    may_be_child: bool = False  # It is the person's if its parent is.
    has_theirs: bool = False
    has_unknown: bool = False  # It has messages that may or may not be the person's.


class PersonSearch:
    """Give `add` each store, and then call `result`."""

    def __init__(self, rules: Rules, person: Person) -> None:
        self._settings, self._person, self._mentions = rules.settings, person, Mentions(person)
        self._is_owner = any(rules.router.people.is_owner(*i.split(":", 1)) for i in person.ids)
        self._seen: list[_Seen] = []
        self._others: dict[Location, set[str]] = {}  # the keys of all other copies

    def add(self, store: Store, warn: Callable[[str], None], *, finishes: bool = False) -> None:
        """With `finishes`, also take the sessions that an interrupted purge had yet to erase."""
        tombstones = Tombstones(store) if finishes else None
        others = self._others[store.location] = set()
        for session, record in all_sessions(store, warn):
            if record and record.reason == reasons.FILE:
                continue
            seen = self._examine(store.location, Copy.of(session.key, record), session)
            if tombstones and (at := tombstones.purged_at("parent", session.key)):
                seen.is_whole |= session.updated_at <= at
            if seen.is_whole or seen.may_be_child or seen.has_theirs or seen.has_unknown:
                self._seen.append(seen)
            else:
                others.add(session.key)

    def _examine(self, location: Location, copy: Copy, session: Session) -> _Seen:
        person, key, entry = self._person, session.key, parse_entry(session.entry.narrow)
        seen = _Seen(location, copy, set(map(normalize, entry.parents)))
        chat, is_group = authorship.direct_chat(key), bool(session.flags & flags.GROUP_KIND)
        route = entry.delivery.context if entry.delivery else None
        is_their_chat = bool(chat and person.has_chat(chat, route or Route(entry.channel)))
        is_open = is_group and person.is_on(authorship.channel_of(key))
        is_main_session = self._is_shared_main(key)
        # Under `per-peer`, people with one id on different channels share a session.
        is_namesake = chat and chat.channel == UNKNOWN_CHANNEL and chat.peer in person.bare_ids
        is_open |= is_main_session or bool(is_namesake)
        if not (entry.spawned_by or entry.forked_from_parent):
            # Node gives the operator's own threads the main session as their parent.
            seen.parents = set(filterfalse(self._is_shared_main, seen.parents))
        is_child = bool(seen.parents) and not (chat or is_group or is_open)
        is_open |= bool(entry.forked_from_parent) and any(map(self._is_open, seen.parents))
        if not (is_their_chat or is_open or is_child or self._mentions.are_in(blocks_of(session))):
            return seen
        authors = set(_authors(session))
        theirs = set(filter(person.is_author, authors))
        unknown = set(filter(person.may_be_author, authors))
        is_alone = authors <= theirs | unknown | {LOCAL_SENDER}
        seen.has_theirs, seen.may_be_child = bool(theirs), is_child and is_alone
        seen.is_whole = is_their_chat and is_alone
        # In the owner's main session, what the operator and sub-agents wrote is theirs too.
        own = theirs | {LOCAL_SENDER} if is_main_session and self._is_owner else theirs
        seen.is_whole |= bool(theirs) and authors <= own and not is_group
        seen.has_unknown = bool(
            unknown if is_open or is_their_chat else unknown - {authorship.UNKNOWN}
        )
        return seen

    def _is_open(self, key: str) -> bool:
        """Whether the person could have written among others under a key."""
        is_their_group = authorship.is_group(key) and self._person.is_on(authorship.channel_of(key))
        return is_their_group or self._is_shared_main(key)

    def _is_shared_main(self, key: str) -> bool:
        """Whether a key is a main session or one of its threads, where any DM may have gone."""
        base = key.partition(":thread:")[0]
        return is_main(self._settings, base) or bool(classify(base) & (flags.GLOBAL | flags.MAIN))

    def result(self) -> tuple[dict[Location, PurgeTarget], list[str]]:
        """The target in each store, and the keys that have messages of unknown authorship."""
        self._add_descendants()
        targets = {location: PurgeTarget(person=self._person) for location in self._others}
        mixed = {(each.location, each.copy.key) for each in self._seen if not each.is_whole}
        for seen in self._seen:
            target, key = targets[seen.location], seen.copy.key
            if not seen.is_whole:
                target.shared |= {seen.copy} if seen.has_theirs else set()
            elif (seen.location, key) in mixed or key in self._others[seen.location]:
                target.copies.add(seen.copy)
            else:
                target.keys.add(key)
        unknown = {s.copy.key for s in self._seen if s.has_unknown and not s.is_whole}
        return targets, sorted(unknown)

    def _add_descendants(self) -> None:
        children: defaultdict[str, list[_Seen]] = defaultdict(list)
        for seen in self._seen:
            for parent in seen.parents if seen.may_be_child else ():
                children[parent].append(seen)
        # Anyone may have started the children of a key under which others have written too.
        mixed = {s.copy.key for s in self._seen if not s.is_whole and not s.may_be_child}
        waiting = [s.copy.key for s in self._seen if s.is_whole and s.copy.key not in mixed]
        while waiting:
            for child in children.pop(waiting.pop(), ()):
                child.is_whole = True
                waiting.append(child.copy.key)


def blocks_of(session: Session) -> Iterator[bytes]:
    return (block for transcript in session.transcripts for block in transcript.events.blocks())


def _authors(session: Session) -> Iterator[str]:
    channel = authorship.channel_of(session.key)
    for transcript in session.transcripts:
        for line in transcript.events.lines():
            if b'"user"' not in line and b'"sender"' not in line:
                continue
            if (author := authorship.author_of(parse_event(line), channel)) is not None:
                yield author
