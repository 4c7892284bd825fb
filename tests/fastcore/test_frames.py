from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode

from _fastcore.frames import FrameScanner

PAYLOADS = st.builds(bytes.__mul__, st.binary(max_size=3), st.sampled_from([1, 42, 63, 30_000]))
WHOLE = st.builds(lambda kind, data: [Frame(kind, data)], st.just(Opcode.TEXT), PAYLOADS)
PING = Frame(Opcode.PING, b"\x81\x80")
MESSAGES = WHOLE | st.builds(
    lambda data: [Frame(Opcode.TEXT, data, False), PING, Frame(Opcode.CONT, data)], PAYLOADS
)


@given(st.lists(st.tuples(MESSAGES, st.lists(st.integers(0, 20), max_size=2))))
def test_each_message_is_either_returned_or_counted(messages):
    scanner = FrameScanner()
    for frames, cuts in messages:
        data = b"".join(frame.serialize(mask=True) for frame in frames)
        edges = [0, *sorted(cuts), len(data)]
        reads = [data[a:b] for a, b in pairwise(edges) if data[a:b]]
        found = [
            scanner.skip(read) if (whole := scanner.whole_message(read)) is None else whole
            for read in reads
        ]
        if len(frames) == len(reads) == 1:
            assert found == [frames[0].data]
        else:
            assert sum(found) == 1


def test_a_payload_that_looks_like_a_frame_is_not_taken_for_one():
    inner, scanner = Frame(Opcode.TEXT, b"{}").serialize(mask=True), FrameScanner()
    assert scanner.skip(bytes([0x81, 0x80 | len(inner), 0, 0, 0, 0])) == 1
    assert scanner.whole_message(inner) is None
    assert (scanner.skip(inner), scanner.whole_message(inner)) == (0, b"{}")


@given(st.lists(st.binary(max_size=20)))
def test_any_bytes_are_safe(reads):
    scanner = FrameScanner()
    for read in reads:
        if (whole := scanner.whole_message(read)) is None:
            assert 0 <= scanner.skip(read) <= len(read)
        else:
            assert len(whole) <= len(read) - 6
