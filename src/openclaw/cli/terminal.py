"""All output goes through here, so that stored text cannot send a terminal control codes."""

import errno
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from openclaw.batching import batched

# Control characters, line separators, text direction overrides and lone surrogates.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_UNSAFE_IN_JSON = rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]"


def plain(text: str) -> str:
    if text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text)


def plain_json(data: bytes) -> bytes:
    """Escape the unsafe characters that JSON allows unescaped."""
    if data.isascii() and b"\x7f" not in data:
        return data
    return re.sub(_UNSAFE_IN_JSON, lambda match: b"\\u%04x" % ord(match[0].decode()), data)


def write(pieces: Iterable[bytes]) -> None:
    """Write to stdout, and stop without an error if the reader closes the pipe."""
    try:
        for piece in pieces:
            view = memoryview(piece)
            while view:  # With PYTHONUNBUFFERED, a write may be partial.
                view = view[sys.stdout.buffer.write(view) :]
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_lines(lines: Iterable[str]) -> None:
    write("\n".join([*map(plain, batch), ""]).encode() for batch in batched(lines))


def print_json(document: Any) -> None:
    write([_indented(document), b"\n"])


def print_result(as_json: bool, document: Any, lines: Iterable[str]) -> None:
    if as_json:
        print_json(document)
    else:
        print_lines(lines)


def print_json_with_list(head: dict[str, Any], name: str, items: Iterable[Any]) -> None:
    """Print `head` with a last field `name`, whose `items` are streamed."""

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
    reason = error.strerror
    cause = f"{error.filename}: {reason}" if error.filename else reason or str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{cause}. Nothing is lost: free some space and run this again"
    return cause
