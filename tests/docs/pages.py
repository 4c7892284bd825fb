"""The pages of the manual, taken apart."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
_FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)


def blocks(page, *languages):
    """The language and text of each fenced block; of all, if no language is named."""
    return [
        (language, re.sub(f"(?m)^{indent}", "", text))
        for indent, language, text in _FENCE.findall(page.read_text())
        if language in languages or not languages
    ]


def prose(page):
    return _FENCE.sub("", page.read_text())


def code(page):
    """All that is set as code, inline or fenced."""
    return [*re.findall("`([^`]+)`", prose(page)), *(text for _, text in blocks(page))]
