"""A model's Markdown, cut to a network's length and written in its dialect. Text stays text."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from msgspec import Struct

_PARSER = MarkdownIt("commonmark", {"html": False}).enable("strikethrough").disable("reference")
_FENCE = re.compile(r"(?m)^( {0,16})(`{3,20}|~{3,20})([^`\s]{0,20})([^`\n]*)$")
_FENCE_ROOM = 40  # for a fence that closes a part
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
            head, text = f"{head}\n{fence[1]}{fence[2]}", _reopened(fence, text)
        parts.append(head)
    return [part for part in (*parts, text) if part.strip()]


def _reopened(fence: re.Match[str], text: str) -> str:
    """The next part has no list around its code, so the rest of the code loses that indent."""
    end = next((each.end() for each in _FENCE.finditer(text) if _closes(each, fence)), len(text))
    code = re.sub(rf"(?m)^ {{0,{len(fence[1])}}}", "", text[:end])
    return f"{fence[2]}{fence[3]}\n{code}{text[end:]}"


def _closes(fence: re.Match[str], opened: re.Match[str]) -> bool:
    return fence[0].strip() == fence[2] and fence[2].startswith(opened[2])


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _open_fence(text: str) -> re.Match[str] | None:
    opened = None
    for fence in _FENCE.finditer(text):
        if opened is None:
            opened = fence
        elif _closes(fence, opened):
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
            for item in node.children:
                inner = "\n".join(_blocks(item.children, dialect, is_quoted=is_quoted))
                has_code = any(each.type in ("fence", "code_block") for each in item.walk())
                bullet = "•" if node.type == "bullet_list" else item.info + item.markup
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
    if node.type in ("em", "strong") and _is_part_of_a_word(node):
        return node.markup + inner + node.markup
    if node.type not in ("link", "image"):
        return _marked(dialect, node.type, inner)
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    if address.lower().startswith(_LINK_SCHEMES):
        return dialect.link(address, inner or dialect.escape(address))
    return f"{inner} ({dialect.escape(address)})"


def _is_part_of_a_word(node: SyntaxTreeNode) -> bool:
    """Markdown takes `2*3*4` and `__init__.py` for emphasis, which no writer means."""
    before, after = (
        each.content if each and each.type == "text" else ""
        for each in (node.previous_sibling, node.next_sibling)
    )
    touches = re.search(r"[\w/]\Z", before, re.ASCII) or re.match(r"[./]?\w", after, re.ASCII)
    return node.markup != "**" and bool(touches)


def _marked(dialect: Dialect, kind: str, text: str) -> str:
    before, after = dialect.marks.get(kind, ("", ""))
    return f"{before}{text}{after}" if text else ""
