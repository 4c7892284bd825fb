import datetime
from collections import OrderedDict

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from _fastcore.plain import flaw_of

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.dates(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner),
)


@given(VALUES)
def test_a_value_has_no_flaw_exactly_if_it_comes_back_from_json(value):
    comes_back = msgspec.json.decode(msgspec.json.encode(value)) == value
    assert (flaw_of(value, 100) is None) == comes_back


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: (v,), lambda v: OrderedDict(a=v)])
def test_it_looks_into_every_container_as_deep_as_allowed(wrap):
    assert flaw_of(wrap(datetime.date.min), 1) == "a value of type date"
    assert flaw_of(wrap(wrap(1)), 2) is None
    assert "nesting" in flaw_of(wrap(wrap(1)), 1)


def test_a_cycle_ends():
    cycle = []
    cycle.append(cycle)
    assert "nesting" in flaw_of(cycle, 100)
