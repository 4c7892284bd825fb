"""The store and its packs against a dict."""

import json
import tempfile
from contextlib import ExitStack
from itertools import count
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from msgspec.structs import replace

from openclaw import limits
from openclaw.config.loading import standard_location
from openclaw.engine.opening import for_writing
from openclaw.maintenance import restoring
from openclaw.store.packing import move_to_pack
from openclaw.store.packs import reasons
from openclaw.store.types import Query
from tests import writing
from tests.support import encode, message

KEYS = st.sampled_from([f"agent:main:{rest}" for rest in ("a", "b", "会\0话", "it's", "group:1")])
FIELDS = st.dictionaries(
    st.sampled_from(["label", "skillsSnapshot", "unknown"]),
    st.text(max_size=5) | st.sampled_from(["x" * 600, "y" * 600]),
)
AGENTS = count()


def fail(problem):
    raise AssertionError(problem)


class StoreMachine(RuleBasedStateMachine):
    def __init__(self, url):
        super().__init__()
        self.resources, self.connection = ExitStack(), ExitStack()
        self.resources.enter_context(
            mock.patch.multiple(limits, TAIL_BYTES_MAX=400, CHUNK_BYTES_MAX=600)
        )
        state = self.resources.enter_context(tempfile.TemporaryDirectory())
        self.location = replace(standard_location(state, f"agent{next(AGENTS)}"), url=url)
        self.numbers = count(1)
        self.live = {}  # key: (entry, {session id: lines})
        self.packed = []
        self.reopen()

    def teardown(self):
        self.connection.close()
        self.resources.close()

    @rule()
    def reopen(self):
        self.connection.close()
        self.store = self.connection.enter_context(for_writing(self.location, fail))

    @rule(key=KEYS, fields=FIELDS, at=st.integers(0, 3), resets=st.booleans())
    def put(self, key, fields, at, resets):
        old, generations = self.live.get(key, (None, {}))
        session_id = old["sessionId"] if old and not resets else f"s{next(self.numbers)}"
        entry = {"sessionId": session_id, "updatedAt": at, **fields}
        writing.put(self.store, key, encode(entry))
        self.live[key] = entry, {session_id: []} | generations

    @precondition(lambda self: self.live)
    @rule(data=st.data(), fields=FIELDS)
    def patch(self, data, fields):
        key = data.draw(st.sampled_from(sorted(self.live)))
        writing.patch(self.store, key, {"label": None, **fields})
        self.live[key][0].pop("label", None)
        self.live[key][0].update(fields)

    @precondition(lambda self: self.live)
    @rule(data=st.data(), texts=st.lists(st.text(st.characters(), max_size=300), max_size=4))
    def append(self, data, texts):
        key = data.draw(st.sampled_from(sorted(self.live)))
        lines = [message(f"m{next(self.numbers)}", text) for text in texts]
        writing.append(self.store, key, lines)
        entry, generations = self.live[key]
        generations[entry["sessionId"]] += lines

    @rule(keys=st.sets(KEYS))
    def pack(self, keys):
        keys = sorted(keys & self.live.keys())
        ids, now = sorted(self.store.get(key).id for key in keys), next(self.numbers)
        move_to_pack(
            self.store, ids, lambda _: reasons.STALE, revision=self.store.barrier(), now=now
        )
        self.packed += [(key, now, self.live.pop(key)) for key in keys]

    @precondition(lambda self: self.packed)
    @rule(data=st.data())
    def restore(self, data):
        key, at, (entry, generations) = self.packed.pop(
            data.draw(st.integers(0, len(self.packed) - 1))
        )
        records = [each for each in self.store.pack_index.of_key(key) if each.removed_at == at]
        restoring.restore(self.store, records, restoring.Restored())
        self.live.setdefault(key, (entry, {}))[1].update(generations)

    @rule()
    def merge_packs(self):
        self.store.packs.rewrite(self.store.pack_index.packs())

    @rule()
    def compact(self):
        self.store.compact()

    @invariant()
    def agrees(self):
        order = sorted(self.live, key=lambda key: (-self.live[key][0]["updatedAt"], key.encode()))
        assert [row.key for row in self.store.rows(Query())] == order
        assert self.store.count(Query()) == len(order)
        assert {key: self.described(self.store.session(key)) for key in order} == self.live
        records = self.store.pack_index.newest_first()
        found = [
            (r.key, r.removed_at, self.described(self.store.packs.read(r).session)) for r in records
        ]
        assert sorted(found, key=lambda each: each[:2]) == sorted(
            self.packed, key=lambda each: each[:2]
        )
        assert sum(pack.live for pack in self.store.pack_index.packs()) == len(self.packed)

    def described(self, session):
        generations = {each.session_id: list(each.events.lines()) for each in session.transcripts}
        entry = json.loads(session.entry.whole())
        assert (entry["sessionId"], len(generations)) == (
            session.current.session_id,
            len(session.transcripts),
        )
        return entry, generations


def test_the_store_against_a_dict(anywhere):
    examples = settings().max_examples // (8 if anywhere.url else 2)
    run_state_machine_as_test(
        lambda: StoreMachine(anywhere.url),
        settings=settings(max_examples=examples, stateful_step_count=30),
    )
