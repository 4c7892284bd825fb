"""All output goes through here, so that stored text can never steer a terminal."""

import errno
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from openclaw.batching import batched

# Controls, line separators, what reverses the direction of text, and halves of characters.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_UNSAFE_IN_JSON = rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]"


def plain(text: str) -> str:
    if text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text)


def plain_json(data: bytes) -> bytes:
    """The same JSON, with escapes for the controls that JSON lets stand."""
    if data.isascii() and b"\x7f" not in data:
        return data
    return re.sub(_UNSAFE_IN_JSON, lambda match: b"\\u%04x" % ord(match[0].decode()), data)


def write(pieces: Iterable[bytes]) -> None:
    """Stops early, and quietly, when the reader has had enough."""
    try:
        for piece in pieces:
            view = memoryview(piece)
            while view:  # with PYTHONUNBUFFERED a write may be partial
                view = view[sys.stdout.buffer.write(view) :]
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_lines(lines: Iterable[str]) -> None:
    write("\n".join([*map(plain, batch), ""]).encode() for batch in batched(lines))


def print_json(document: Any) -> None:
    write([_indented(document), b"\n"])


def print_json_with_list(head: dict[str, Any], name: str, items: Iterable[Any]) -> None:
    """An object whose last field is a list of any length."""

    def pieces() -> Iterator[bytes]:
        yield _indented(head | {name: []})[: -len(b"]\n}")]
        separator = b""
        for batch in batched(items):
            yield separator + _indented([batch])[len(b"[\n  [") : -len(b"\n  ]\n]")]
            separator = b","
        yield b"\n  ]\n}\n" if separator else b"]\n}\n"

    write(pieces())


def _indented(document: Any) -> bytes:
    return plain_json(msgspec.json.format(msgspec.json.encode(document), indent=2))


def warn(message: str) -> None:
    print(f"Warning: {plain(message)}", file=sys.stderr, flush=True)


def fail(message: str) -> None:
    print(f"Error: {plain(message)}", file=sys.stderr, flush=True)


def explain(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "a path or an argument is not UTF-8 text: rename or retype it"
    if not isinstance(error, OSError):
        return str(error)
    cause = (
        f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    )
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{cause}. Nothing is lost: free some space and run this again"
    return cause
