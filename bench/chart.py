"""Draws docs/benchmarks.svg from the tables of docs/benchmarks.md: python -m bench.chart"""

import re
from html import escape
from math import log10
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
CHART = PAGE.with_suffix(".svg")
# The first heading of each table that is drawn, its column of ratios, and its title.
TABLES = (
    ("lean", "Faster", "Commands, beside Node"),
    ("Rate, CPU", "Rate", "Gateway, beside Node"),
    ("Appends", "Of Redis's rate", "Appends, beside Redis"),
    ("Search", "Speed", "Search, beside Tantivy"),
)
SMALLEST, LARGEST = 0.1, 1000
WIDTH, LEFT, RIGHT, ROW = 800, 330, 30, 22
BAR, SHORT_BAR, INK, GRID = "#3b6fd4", "#d4823b", "#1c1d21", "#d9dade"


def ratios(text, first_heading, column):
    tables = (
        [[cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()]
        for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE)
    )
    heads, _, *rows = next(
        t for t in tables if t[0][0].startswith(first_heading) and column in t[0]
    )
    cells = ((row[0], re.match(r"[\d.]+(?=x)", row[heads.index(column)])) for row in rows)
    return [(name, float(found[0]), "miss" in found.string) for name, found in cells if found]


def place(ratio):
    return round(
        LEFT + (WIDTH - LEFT - RIGHT) * log10(ratio / SMALLEST) / log10(LARGEST / SMALLEST)
    )


def label(x, y, words, anchor="start", weight=400):
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'


def draw(text):
    shapes, y = (
        [label(16, 26, "Times as fast as the peer. Orange misses its target.", weight=700)],
        36,
    )
    for first_heading, column, title in TABLES:
        y += ROW
        shapes.append(label(LEFT - 10, y, title, "end", 700))
        for name, ratio, is_miss in ratios(text, first_heading, column):
            y += ROW
            colour, (start, end) = SHORT_BAR if is_miss else BAR, sorted(map(place, (1, ratio)))
            box = f'x="{start}" y="{y - 12}" width="{end - start}" height="15"'
            shapes += (
                label(LEFT - 10, y, name, "end"),
                f'<rect {box} fill="{colour}"/>',
                label(end + 6, y, f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.2g}x"),
            )
    grid = [
        f'<path d="M{place(tick)} 60V{y + 10}" stroke="{GRID}"/>'
        + label(place(tick), y + 26, f"{tick}x", "middle")
        for tick in (SMALLEST, 1, 10, 100, LARGEST)
    ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 40}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    paper = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([opening, paper, *grid, *shapes, "</svg>\n"])


if __name__ == "__main__":
    CHART.write_text(draw(PAGE.read_text()))
