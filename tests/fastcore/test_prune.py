from array import array
from functools import reduce
from operator import or_

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from _fastcore import flags, prune

HELD = flags.ARCHIVED | flags.PINNED | flags.RUNNING | flags.IN_USE
BITS = [value for name, value in vars(flags).items() if name.isupper()] + [
    flags.PROBE,
    flags.FINISHED_RUN,
    flags.CRON_RUN | flags.FINISHED_RUN,
] * 5
times = st.integers(0, 9) | st.integers(-(2**62), 2**62)
bits = st.lists(st.sampled_from(BITS), max_size=3).map(lambda chosen: reduce(or_, chosen, 0))
rows = st.lists(st.tuples(times, bits, st.integers(-1, 1), st.text(max_size=2)), max_size=40)


def is_protected(row_bits):
    if row_bits & (HELD | flags.LOCKED):
        return True
    durable = row_bits & (flags.GLOBAL | flags.MAIN | flags.DURABLE)
    return bool(durable) and not row_bits & flags.SYNTHETIC


def first_action(time, row_bits, rule, before, cutoffs):
    is_empty = row_bits & flags.NO_MESSAGES and not row_bits & (flags.LOCKED | flags.INITIALIZING)
    if not row_bits & HELD and (is_empty or row_bits & flags.UNREACHABLE):
        return prune.MISSING if is_empty else prune.DM_SCOPE
    if not row_bits & HELD and time < before - 5:
        return prune.ERASED
    if not is_protected(row_bits) and row_bits & flags.PROBE and time < before:
        return prune.MODEL_RUN
    if time < cutoffs[rule] and not is_protected(
        row_bits & ~flags.DURABLE if rule >= 0 else row_bits
    ):
        return prune.STALE
    is_old_run = row_bits & flags.CRON_RUN and row_bits & flags.FINISHED_RUN and time < before
    return prune.FINISHED if is_old_run and rule < 0 and not is_protected(row_bits) else prune.KEEP


def reference(table, before, cutoffs, places):
    actions = [first_action(*row[:3], before, cutoffs) for row in table]
    kept = [n for n, action in enumerate(actions) if action == prune.KEEP]
    taken = sum(is_protected(table[n][1]) and not table[n][1] & flags.ARCHIVED for n in kept)
    free = sorted(
        (n for n in kept if not is_protected(table[n][1])),
        key=lambda n: (table[n][1] & flags.FINISHED_RUN, -table[n][0], table[n][3]),
    )
    for n in free[max(0, places - taken) :]:
        actions[n] = prune.FINISHED if table[n][1] & flags.FINISHED_RUN else prune.CAPPED
    return actions


@settings(max_examples=max(500, settings().max_examples))
@given(rows, times, st.lists(st.integers(-2, 4), min_size=3, max_size=3), st.integers(1, 30))
def test_agrees_with_a_sort(table, probes_before, cutoffs, places):
    ids = array("q", range(5, 5 + 3 * len(table), 3))
    updated_at, row_bits, rules = (array("q", [row[n] for row in table]) for n in range(3))

    def in_key_order(time):
        tied = [n for n, row in enumerate(table) if row[0] == time]
        return [ids[n] for n in sorted(tied, key=lambda n: table[n][3])]

    selection = prune.Selection(ids, updated_at, row_bits)
    selection.repair()
    selection.erase(probes_before - 5, ())
    selection.drop_probes(probes_before)
    selection.drop_stale(array("q", cutoffs), rules)
    selection.drop_cron_runs(probes_before, rules)
    selection.cap(places, in_key_order)
    expected = reference(table, probes_before, cutoffs, places)
    assert [selection.action(row_id) for row_id in ids] == expected
    assert list(selection.removed()) == [
        i
        for i, action in zip(ids, expected, strict=True)
        if action not in (prune.KEEP, prune.ERASED)
    ]
    assert selection.count(prune.CAPPED) == expected.count(prune.CAPPED)


@given(st.lists(st.integers(-(10**18) + 1, 10**18 - 1)))
def test_integers(numbers):
    assert prune.integers(",".join(map(str, numbers)).encode()).tolist() == numbers


@pytest.mark.parametrize("text", [b",", b"1,,2", b"-", b"1.5", b"1" * 19])
def test_integers_refuses_other_text(text):
    with pytest.raises(ValueError, match="no integer"):
        prune.integers(text)


def test_an_unknown_id_is_a_key_error():
    selection = prune.Selection(array("q", [2]), array("q", [0]), array("q", [0]))
    with pytest.raises(KeyError):
        selection.mark([3], flags.IN_USE)
