"""The manual is whole: its links lead somewhere, and it names all that the product has."""

import re
import shlex
import typing

import click
import msgspec
import pytest

from bench import chart
from openclaw.config.bridges import BridgeSettings
from openclaw.config.gateway import GatewaySettings
from openclaw.config.section import Section
from openclaw.config.settings import Settings
from openclaw.config.tools import ToolSettings
from openclaw.config.turns import TurnSettings
from openclaw.gateway.methods.table import METHODS
from tests.docs import reference
from tests.docs.pages import PAGES, ROOT, blocks, code, prose

COMMANDS = {context.command_path: context for context in reference.walk()}


def links(page):
    found = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    return [link for link in found if "://" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_their_anchors_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not resolves(link)] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {ROOT / link for link in links(PAGES[0])}


def test_no_block_escapes_the_tests_by_its_fence():
    known = {"sh", "python", "json5", "json", "console", "text", "ini", "nginx", "yaml", "sql"}
    assert [(p.name, each) for p in PAGES for each, _ in blocks(p) if each not in known] == []


def test_the_command_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run scripts/cli-reference"


def test_the_chart_shows_the_figures_of_its_page():
    drawn = chart.draw(chart.PAGE.read_text())
    assert chart.CHART.read_text() == drawn, "run python -m bench.chart"


@pytest.mark.parametrize("path", COMMANDS)
def test_help_has_an_example_whose_flags_exist(site, path):
    text = site.ok(*path.split()[1:], "--help").out
    examples = re.search(r"Examples?:\n(.*?)\n\n", text, re.S)
    assert examples
    calls = re.findall(r"openclaw [^&|>)\n]+", examples[1])
    assert any(call.startswith(path) for call in calls)
    for words in map(shlex.split, calls):
        named = max(
            (each for each in COMMANDS if words[: len(each.split())] == each.split()), key=len
        )
        context, rest = COMMANDS[named], words[len(named.split()) :]
        _, left, _ = context.command.make_parser(context).parse_args(rest)
        assert not left, words


def test_every_flag_is_explained():
    assert [
        (path, param.name)
        for path, context in COMMANDS.items()
        for param in context.command.params
        if isinstance(param, click.Option) and not (param.help or param.hidden)
    ] == []


def test_every_method_is_named():
    assert len(METHODS) > 30
    assert set(METHODS) - set(code(ROOT / "docs/gateway.md")) == set()


def keys_of(kind, path=()):
    if isinstance(kind, type) and issubclass(kind, Section):
        for field in msgspec.structs.fields(kind):
            yield (*path, field.encode_name)
            yield from keys_of(field.type, (*path, field.encode_name))
    for inner in typing.get_args(kind):
        yield from keys_of(inner, path)


def test_every_config_key_is_named_on_a_page_with_its_parent():
    keys = {
        key
        for root in (Settings, TurnSettings, ToolSettings, BridgeSettings)
        for key in keys_of(root)
    }
    keys.update(keys_of(GatewaySettings, ("gateway",)))
    assert ("gateway", "auth", "rateLimit", "maxAttempts") in keys
    written = [page for page in PAGES if page.parent.name == "docs" and page != reference.PAGE]
    names = [set(re.findall(r"\w+", " ".join(code(page)))) for page in written]
    missing = (key for key in keys if not any(set(key[-2:]) <= each for each in names))
    assert " ".join(sorted(map(".".join, missing))) == ""
