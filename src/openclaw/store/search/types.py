"""What the search index knows of each key, and what it is asked."""

from collections.abc import Sequence

from msgspec import Struct

from openclaw.sessions.token_usage import Spending


class IndexedTranscript(Struct, array_like=True, gc=False):
    """How far one transcript is indexed. This holds wherever the transcript is: live or packed."""

    slot: int  # its number among the key's transcripts, which no other gets
    session_id: str
    ref: int = 0  # the id that it had when it was last seen live
    events: int = 0
    checksum: int = 0  # of those events, by which it is recognised after a move
    leaf: str | None = None
    author: str = ""  # of the last message that a person wrote
    copied_before: int = 0  # A fork's messages from before this time were paid for elsewhere.
    is_branched: bool = False  # Its abandoned events have yet to be listed.
    abandoned: list[int] = []


class KeyProgress(Struct, array_like=True, gc=False):
    next_slot: int = 0
    transcripts: list[IndexedTranscript] = []


class Due(Struct, gc=False):
    """A key that has changed since it was indexed. Each change gives it a new mark."""

    session: int
    marks: Sequence[int]


Message = tuple[int, int, bytes]  # its place, its time and its words


def place_of(slot: int, position: int) -> int:
    return slot << 32 | position


class KeyChange(Struct, gc=False):
    """What brings the index up to date with one key, or part of the way."""

    due: Due
    part: int  # the part of the index that has the key, or 0 if none has yet
    progress: KeyProgress
    parent: str | None = None
    messages: list[Message] = []
    spending: list[Spending] = []
    dropped: list[int] = []  # the slots of transcripts that were destroyed or rewritten
    is_complete: bool = True
    read_bytes: int = 0


class Statistics(Struct):
    messages: int
    words: int


class Term(Struct, frozen=True, gc=False):
    phrase: bytes  # as `words_of` gives it
    weight: float  # its rarity, which BM25 multiplies by a function of its frequency


class Ranking(Struct, frozen=True):
    """A message must have a term of every group, or with `is_any_enough` of one."""

    groups: Sequence[Sequence[Term]]
    is_any_enough: bool
    since: int
    until: int
    sessions: Sequence[int] | None  # the ids of the only keys to search
    average_words: float
    is_plain: bool  # Each weight is simply the term's rarity among the indexed messages.


# A score, a time, a key's id and a place. The greater of two matches is the better.
Match = tuple[float, int, int, int]
