"""A store that uses its journal, against a twin that writes straight into its tables."""

import tempfile
from array import array
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from msgspec.structs import astuple, replace

from _fastcore import flags
from openclaw import limits
from openclaw.config.loading import standard_location
from openclaw.store.entries import StoredEntry
from openclaw.store.opening import ensure_store, open_at
from openclaw.store.sqlite import journal, journaled_reads
from openclaw.store.types import OutboxItem, Query, Session, Transcript, Update
from tests.support import entry, joined, message

NAMES = [f"agent:main:{rest}" for rest in ("a", "b", "c", "会", "e", "f")]
KEYS, DIGESTS = st.sampled_from(NAMES), [bytes([first]) * 16 for first in (0, 1, 77, 255)]
CHANGES = st.tuples(
    st.lists(st.sampled_from([3, 40, 700]), max_size=2),  # the lengths of the new messages
    st.sampled_from([None, None, "Red", "blue"]),
    st.sampled_from([0, 0, flags.PINNED]),
)
QUERIES = [
    Query(),
    Query(since=12),
    Query(with_flags=flags.PINNED),
    Query(without_flags=flags.PINNED, since=11),
    Query(label="Red"),
    Query(text="red"),
    Query(after=(13, NAMES[1])),
    Query(ids=array("q", [1, 3, 4]), since=11),
]


class UndoneError(Exception):
    pass


def described(events):
    positions = range(events.count() + 1)
    return (
        (events.count(), events.messages(), sum(chunk.events for chunk in events.chunks())),
        (list(events.lines()), list(events.lines_backwards())),
        [(list(events.lines_from(at)), list(events.lines_before(at))) for at in positions[::2]],
    )


def all_that_is_read(store):
    found = {}
    for query in QUERIES:
        pages = [list(store.rows(query, limit)) for limit in (1, 2, None)]
        found[repr(query)] = store.count(query), pages
    for key in NAMES:
        if head := store.head(key):
            session = store.session(key)
            ids = session.current.session_id
            found[key] = (
                (store.get(key), replace(head, events=described(head.events))),
                (session.updated_at, session.entry, described(session.current.events)),
                [list(each.events.lines()) for each in session.earlier],
                [list(each.events.lines()) for each in store.transcripts(ids)],
            )
    columns, usage = store.columns(), store.usage(3)
    return found | {
        "columns": astuple(columns)[:3],
        "at": [store.ids_at(at) for at in set(columns.updated_at)],
        "empty": sorted(store.ids_without_messages()),
        "receipts": (
            list(map(store.queues.receipt, DIGESTS)),
            sorted(store.side_table("receipts")),
        ),
        "usage": (usage.entry_bytes, [(each.flags, each.events) for each in usage.by_flags]),
    }


class JournalMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = stack = ExitStack()
        stack.enter_context(mock.patch.multiple(limits, TAIL_BYTES_MAX=1500, FOLD_STEP_ITEMS=1))
        stack.enter_context(mock.patch.multiple(journal, _RUN_BITS=1))
        state = stack.enter_context(tempfile.TemporaryDirectory())
        self.location, twin = (standard_location(state, name) for name in ("main", "twin"))
        for location in (self.location, twin):
            ensure_store(location)
        self.twin = stack.enter_context(open_at(twin))
        # Two of them write, and the last lags behind, as a reader that is seldom used does.
        self.stores = [stack.enter_context(open_at(self.location)) for _ in range(3)]
        for store in (self.twin, *self.stores):
            store._db.pragma("synchronous", "OFF")
        self.now, self.numbers, self.barriers = 10, count(), None

    def teardown(self):
        self.stack.close()

    @initialize(few=st.sampled_from([0, 256]))
    def fill(self, few):
        self.stack.enter_context(mock.patch.object(journaled_reads, "_FEW_ROWS", few))
        for key in NAMES[:5]:
            self.put(0, key, None)

    @contextmanager
    def grouped(self, store):
        assert store.begin()
        try:
            yield
        except UndoneError:
            store.roll_back()
        else:
            store.commit()

    def on_both(self, writer, job, *, is_grouped=True):
        store = self.stores[writer]
        with self.grouped(store) if is_grouped else store.transaction():
            job(store)
        with self.twin.transaction():
            job(self.twin)

    def updating(self, changes):
        number = next(self.numbers)

        def job(store):
            updates = {}
            for key, (lengths, label, bits) in changes.items():
                if head := store.head(key):
                    lines = [message(f"m{number}", "x" * length) for length in lengths]
                    narrow = entry("s", self.now, label=label, n=number)
                    row = narrow, self.now, bits | (flags.LABELLED if label else 0), label
                    sizes = len(lines), len(lines)
                    updates[head.ref] = Update(head, *row, joined(lines), *sizes, f"m{number}")
            if updates:
                store.update(list(updates.values()))

        return job

    @rule(
        writer=st.sampled_from([0, 0, 0, 1]),
        batches=st.lists(st.dictionaries(KEYS, CHANGES, min_size=1), min_size=1, max_size=3),
        step=st.sampled_from([0, 1, 1, 1, -2]),
        is_grouped=st.sampled_from([True] * 5 + [False]),
    )
    def update(self, writer, batches, step, is_grouped):
        for changes in batches:
            self.now += step
            self.on_both(writer, self.updating(changes), is_grouped=is_grouped)

    @rule(changes=st.dictionaries(KEYS, CHANGES, min_size=1), folds=st.booleans())
    def roll_back(self, changes, folds):
        store = self.stores[0]
        with self.grouped(store):
            self.updating(changes)(store)
            store.queues.add_receipts({DIGESTS[0]: OutboxItem(NAMES[0], 0, b"undone")})
            if folds:
                store.journal.step(2)
            raise UndoneError

    @rule(changes=st.dictionaries(KEYS, CHANGES, min_size=1))
    def roll_back_part(self, changes):
        store, job = self.stores[0], self.updating(changes)
        with self.grouped(store):
            job(store)
            with suppress(UndoneError), store.transaction():
                store.remove(store.live_ids(NAMES), None)
                raise UndoneError
        job(self.twin)

    @rule(writer=st.integers(0, 1), key=KEYS, shares=st.none() | KEYS)
    def put(self, writer, key, shares):
        session_id = f"s{next(self.numbers)}"

        def job(store):
            other = shares and store.session(shares)
            current = other.current if other else Transcript(session_id)
            store.put_sessions([Session(key, 5, 0, StoredEntry(entry(session_id, 5)), current)])

        self.on_both(writer, job)

    @rule(writer=st.integers(0, 1), key=KEYS)
    def reset(self, writer, key):
        session_id = f"s{next(self.numbers)}"

        def job(store):
            if head := store.head(key):
                store.start_generation(head, session_id, self.now, ())

        self.on_both(writer, job)

    @rule()
    def take_barrier(self):
        self.barriers = self.stores[1].barrier(), self.twin.barrier()

    @rule(keys=st.lists(KEYS, max_size=2, unique=True))
    def remove(self, keys):
        stores, barriers = (self.stores[1], self.twin), self.barriers or (None, None)
        gone = [s.remove(s.live_ids(keys), at) for s, at in zip(stores, barriers, strict=True)]
        assert gone[0] == gone[1]

    @rule(writer=st.integers(0, 1), digest=st.sampled_from(DIGESTS), alone=st.booleans())
    def add_receipt(self, writer, digest, alone):
        key = NAMES[DIGESTS.index(digest)]
        receipts = {digest: OutboxItem(key, 1, b"%d" % next(self.numbers))}
        self.on_both(writer, lambda s: s.queues.add_receipts(receipts), is_grouped=not alone)

    @rule(key=KEYS)
    def erase(self, key):
        self.on_both(1, lambda store: store.queues.erase([key]), is_grouped=False)
        assert self.stores[0].journal.is_empty()

    @rule(writer=st.integers(0, 1), items=st.integers(1, 3))
    def fold(self, writer, items):
        self.stores[writer].journal.step(items)

    @rule()
    def read_elsewhere(self):
        expected = all_that_is_read(self.twin)
        assert all_that_is_read(self.stores[2]) == expected
        with open_at(self.location) as fresh:
            assert (all_that_is_read(fresh), fresh.check()) == (expected, "ok")

    @invariant()
    def agrees(self):
        if self.twin.count(Query()):
            assert all_that_is_read(self.stores[0]) == all_that_is_read(self.twin)


def test_no_reader_can_tell_the_journal_from_the_tables():
    examples = settings().max_examples // 2
    run_state_machine_as_test(
        JournalMachine, settings=settings(max_examples=examples, stateful_step_count=30)
    )
