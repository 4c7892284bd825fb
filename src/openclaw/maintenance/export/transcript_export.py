"""A transcript as a document, for `sessions export` and `sessions.export`."""

import re
from collections.abc import Callable, Iterator

from openclaw.sessions.events import active_path, parse_event
from openclaw.sessions.passages import passage_of
from openclaw.store.chunks import Stream

Clean = Callable[[str], str]


def markdown(
    key: str, events: Stream, start: int = 0, clean: Clean = str, *, whole_tree: bool = False
) -> Iterator[bytes]:
    """Yield a piece per event from `start` on, then a last one. `clean` filters each text line.

    With `whole_tree`, abandoned branches are included.
    """
    total = events.count()
    on_path = bytearray([whole_tree]) * total
    for distance, _ in () if whole_tree else active_path(events.lines_backwards):
        if total - 1 - distance < start:
            break
        on_path[total - 1 - distance] = True
    title = b"" if start else f"# {_literal(clean(key))}\n".encode()
    for is_on_path, line in zip(on_path[start:], events.lines_from(start), strict=False):
        yield title + (_section(line, clean) if is_on_path else b"")
        title = b""
    yield title + b"\n"


def _section(line: bytes, clean: Clean) -> bytes:
    passage = passage_of(parse_event(line))
    if passage is None:
        return b""
    text = "\n".join(clean(part.expandtabs(4)) for part in passage.text.splitlines())
    # The fence is longer than any run of backticks in the text, so no message renders as markup.
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    heading = _literal(clean(f"{passage.speaker} {passage.at}".strip()))
    return f"\n## {heading}\n\n{fence}text\n{text}\n{fence}\n".encode()


def _literal(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&#!~|])", r"\\\1", " ".join(text.splitlines()))
