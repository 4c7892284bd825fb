"""A model's Markdown, cut to a network's length and written in its dialect. Text stays text."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from msgspec import Struct

_PARSER = MarkdownIt("commonmark", {"html": False}).enable("strikethrough").disable("reference")
_FENCE = re.compile(r"(?m)^ {0,3}(`{3,20}|~{3,20})[^`\n]{0,40}$")
_FENCE_ROOM = 24  # for a fence that closes a part
_LINK_SCHEMES = ("https://", "http://", "mailto:")


class Dialect(Struct, frozen=True):
    escape: Callable[[str], str]
    marks: Mapping[str, tuple[str, str]]  # for strong, em, s, code and pre
    link: Callable[[str, str], str]  # of the address, and the text as it is already written
    quote: Callable[[str], str]


def split(text: str, units_max: int) -> list[str]:
    """Cut between paragraphs, else lines, else words. Code is closed and opened again."""
    parts, room = [], units_max - _FENCE_ROOM
    while _units(text[: units_max + 1]) > units_max:
        head = text[:room].encode("utf-16-le")[: 2 * room].decode("utf-16-le", errors="ignore")
        places = (head.rfind(mark, len(head) // 3) for mark in ("\n\n", "\n", " "))
        cut = next((place for place in places if place > 0), len(head))
        head, text = text[:cut], text[cut + text[cut].isspace() :]
        if fence := _open_fence(head):
            head, text = f"{head}\n{fence[1]}", f"{fence[0]}\n{text}"
        parts.append(head)
    return [part for part in (*parts, text) if part.strip()]


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _open_fence(text: str) -> re.Match[str] | None:
    opened = None
    for fence in _FENCE.finditer(text):
        if opened is None:
            opened = fence
        elif fence[0].strip() == fence[1] and fence[1].startswith(opened[1]):
            opened = None
    return opened


def render(text: str, dialect: Dialect) -> str:
    rendered = "\n\n".join(
        _blocks(SyntaxTreeNode(_PARSER.parse(text)).children, dialect, is_quoted=False)
    )
    return rendered if rendered.strip() else dialect.escape(text)


def _blocks(nodes: Sequence[SyntaxTreeNode], dialect: Dialect, *, is_quoted: bool) -> Iterator[str]:
    for node in nodes:
        if node.type in ("fence", "code_block"):
            yield _marked(dialect, "pre", dialect.escape(node.content.rstrip("\n")))
        elif node.type == "blockquote":  # No network takes a quotation inside another.
            inner = "\n\n".join(_blocks(node.children, dialect, is_quoted=True))
            yield inner if is_quoted else dialect.quote(inner)
        elif node.type in ("bullet_list", "ordered_list"):
            items = []
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                inner = "\n".join(_blocks(item.children, dialect, is_quoted=is_quoted))
                has_code = any(each.type in ("fence", "code_block") for each in item.walk())
                bullet = "•" if node.type == "bullet_list" else f"{number}."
                items.append(f"{bullet} " + (inner if has_code else inner.replace("\n", "\n  ")))
            yield "\n".join(items)
        elif node.type == "hr":
            yield "———"
        else:
            inner = _inline(node, dialect)
            yield _marked(dialect, "strong", inner) if node.type == "heading" else inner


def _inline(node: SyntaxTreeNode, dialect: Dialect) -> str:
    if node.type in ("softbreak", "hardbreak"):
        return "\n"
    if node.type in ("text", "code_inline"):
        text = dialect.escape(node.content)
        return _marked(dialect, "code", text) if node.type == "code_inline" else text
    inner = "".join(_inline(child, dialect) for child in node.children)
    if node.type not in ("link", "image"):
        return _marked(dialect, node.type, inner)
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    if address.lower().startswith(_LINK_SCHEMES):
        return dialect.link(address, inner or dialect.escape(address))
    return f"{inner} ({dialect.escape(address)})"


def _marked(dialect: Dialect, kind: str, text: str) -> str:
    before, after = dialect.marks.get(kind, ("", ""))
    return f"{before}{text}{after}" if text else ""
