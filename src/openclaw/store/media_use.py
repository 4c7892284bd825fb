"""Which attachments a key's messages name, and the removal of those that none names any more."""

from collections.abc import Iterable, Iterator

import msgspec

from _fastcore import jsonl
from openclaw.sessions.attachments import may_have_media, media_of
from openclaw.sessions.events import parse_event
from openclaw.store.contract import Store
from openclaw.store.search.copies import KeyCopies, copies_of


def names_in(blocks: Iterable[bytes]) -> Iterator[str]:
    for block in filter(may_have_media, blocks):
        for line in filter(may_have_media, jsonl.split(block)):
            yield from (each.name for each in media_of(parse_event(line).parsed_message()))


def names_of(found: KeyCopies) -> set[str]:
    transcripts = (each for copy in found.copies for each in copy.session.transcripts)
    return {name for each in transcripts for name in names_in(each.events.blocks())}


def drop_unused(store: Store) -> None:
    """Check each key that has lost messages. A file stays for as long as any key names it."""
    for key in store.media.doubted():
        with store.snapshot(), store.packs:
            found = next(iter(copies_of(store, store.search.key_ids([key])).values()), KeyCopies())
            in_use = names_of(found)
            for _, body in store.queues.inbox(key):
                in_use.update(
                    each.name for each in media_of(msgspec.json.decode(body).get("fields", {}))
                )
        if found.is_whole:  # A pack that cannot be read now may name any of them.
            store.media.settle(key, in_use)
