"""Coverage-guided fuzzing of the compiled core. scripts/fuzz builds it with the sanitizers."""

import json
import sys
from array import array
from contextlib import suppress

import atheris

from _fastcore import btree, jsonl, keys, members, prune, words
from _fastcore.frames import FrameScanner
from _fastcore.glob import Globs


def exact(data):
    """A buffer with no terminator or slack after it, so that reading one byte too far shows."""
    return array("B", list(data))


def fuzz_keys(source):
    key = keys.normalize(source.ConsumeUnicode(200))
    assert keys.normalize(key) == key
    keys.classify(key)
    assert key.endswith(keys.split(key)[1])


def fuzz_glob(source):
    pattern, key = (source.ConsumeUnicodeNoSurrogates(40) for _ in range(2))
    assert Globs([pattern, "*"]).first([key])[0] in (0, 1)


def fuzz_jsonl(source):
    start, size = source.ConsumeIntInRange(-9, 300), source.ConsumeIntInRange(-9, 300)
    data = source.ConsumeBytes(4096)
    assert jsonl.split(exact(data)) == [line for line in data.split(b"\n") if line]
    assert jsonl.count_tidy(exact(data)) in (-1, data.count(b"\n"))
    jsonl.block_end(exact(data), start, size)
    jsonl.block_start(exact(data), start, size)
    jsonl.Seen().add_lines(exact(data))


def fuzz_members(source):
    start, stop = source.ConsumeIntInRange(-9, 300), source.ConsumeIntInRange(-9, 5000)
    data = source.ConsumeBytes(4096)
    members.value_end(exact(data), start, stop)
    members.member_at(exact(data), start, stop)
    minified = members.minify(exact(data))
    with suppress(ValueError):
        members.take(exact(data), lambda name: len(name) % 2, start)
    try:
        value = json.loads(data.decode())
    except (ValueError, RecursionError):
        return
    assert json.dumps(json.loads(minified)) == json.dumps(value)
    if isinstance(value, dict):
        assert members.take(exact(data), lambda _: False) == (minified, [])


def fuzz_btree(source):
    header, first_page = source.ConsumeIntInRange(-2, 100), source.ConsumeIntInRange(0, 9)
    page = exact(source.ConsumeBytes(600))
    with suppress(ValueError):
        assert all(
            0 <= start < stop <= len(page) for start, stop in btree.stale_ranges(page, header)
        )
    with suppress(ValueError, ZeroDivisionError):
        btree.overflow_size(page, header, first_page)


def fuzz_frames(source):
    scanner = FrameScanner()
    for _ in range(4):
        data = source.ConsumeBytes(source.ConsumeIntInRange(0, 200))
        if scanner.whole_message(data) is None:
            assert 0 <= scanner.skip(data) <= len(data)


def fuzz_words(source):
    text = source.ConsumeUnicode(400)
    found, bounds = words.words_and_bounds(text)
    assert found == words.words_of(text)
    assert len(bounds) == 2 * len(found.decode().split(" ")[1:-1])
    assert bounds == sorted(bounds)


def fuzz_prune(source):
    count, places = source.ConsumeIntInRange(0, 40), source.ConsumeInt(1)
    ids = array("q", range(count))
    times, bits, rules = (array("q", source.ConsumeIntList(count, size)) for size in (8, 4, 1))
    selection = prune.Selection(ids, times, bits)
    selection.repair()
    selection.drop_probes(source.ConsumeInt(8))
    selection.drop_stale(array("q", source.ConsumeIntList(3, 8)), rules)
    selection.cap(places, lambda time: [n for n in ids if times[n] == time])
    assert len(selection.removed()) == count - selection.count(prune.KEEP)
    with suppress(ValueError):
        prune.integers(exact(source.ConsumeBytes(200)))


def fuzz(data):
    source = atheris.FuzzedDataProvider(data)
    targets = [fuzz_keys, fuzz_glob, fuzz_jsonl, fuzz_members, fuzz_prune, fuzz_words]
    source.PickValueInList([*targets, fuzz_frames, fuzz_btree])(source)


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz)
    atheris.Fuzz()
