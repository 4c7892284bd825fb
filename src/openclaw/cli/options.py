"""What several commands share: flags, the stores and keys that flags select, and failing."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

import click
from msgspec import Struct

from _fastcore.keys import normalize, split
from openclaw.cli import terminal
from openclaw.config import ids, loading
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.errors import InvalidInputError, OpenClawError
from openclaw.sessions.keys import stored_key

Command = Callable[..., Any]

existing_file = click.Path(exists=True, dir_okay=False)
flag = partial(click.option, is_flag=True)
keys_argument = click.argument("keys", nargs=-1, metavar="[KEY]...")
json_option = flag("--json", "as_json", help="Print one JSON document.")
match_option = click.option(
    "--match", metavar="GLOB", help="Only keys that fit: * is any text, ? is one character."
)
person_option = click.option(
    "--person", metavar="WHO", help="One person: CHANNEL:ID, or a name from session.identityLinks."
)
dry_run_option = flag("--dry-run", help="Say what would happen; do nothing.")
yes_option = flag("-y", "--yes", help="Do not ask.")


class Count(click.ParamType[int | None]):
    """A whole number from 1. With `or_all`, the word `all` converts to None."""

    def __init__(self, *, or_all: bool = False) -> None:
        self.name = "n|all" if or_all else "n"
        self._or_all = or_all

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        text = str(value).strip().lower()
        if self._or_all and text == "all":
            return None
        if not (text.isascii() and text.isdigit() and len(text) < 13 and int(text)):
            alternative = ", or all" if self._or_all else ""
            self.fail(f"{value!r} is not a whole number from 1{alternative}", param, ctx)
        return int(text)


def load_config() -> Config:
    return loading.load(click.get_current_context().obj, os.environ)


class Selection(Struct):
    config: Config
    agent: str | None
    all_agents: bool
    store: str | None

    def locations(self) -> list[Location]:
        config = self.config
        if self.all_agents:
            return config.configured_locations()
        if self.store is not None:
            return [config.location_at(self.store, config.settings.default_agent)]
        return [config.location(config.agent(self.agent))]

    def locations_or_all(self) -> list[Location]:
        """Without a choice, the stores of all agents, including those that are only on disk."""
        is_chosen = self.agent is not None or self.store is not None
        return self.locations() if is_chosen else self.config.all_locations()

    def locate(self, typed: str) -> tuple[Location, list[str]]:
        """The store of a typed key, and the stored keys that it may mean, the likeliest first."""
        key, settings = normalize(typed), self.config.settings
        if not key:
            raise InvalidInputError("a session key cannot be blank")
        location = self.locations()[0]
        full = stored_key(settings, typed, location.agent_id if self.agent or self.store else None)
        owner = split(full)[0]
        if owner and self.agent is None and self.store is None:
            location = self.config.location(ids.agent_id(owner))
        return location, list(dict.fromkeys([key, full] if split(key)[0] else [full, key]))

    def by_store(self, typed_keys: Iterable[str]) -> dict[Location, dict[str, list[str]]]:
        """For each store, the keys as typed and the stored keys that each may mean."""
        found: dict[Location, dict[str, list[str]]] = {}
        for typed in typed_keys:
            location, keys = self.locate(typed)
            found.setdefault(location, {})[typed] = keys
        return found


def selection_options(command: Command) -> Command:
    """Give the command a `selection` in place of the three flags."""

    @click.option("--agent", metavar="ID", help="This agent's store, not the default agent's.")
    @flag("--all-agents", help="The stores of all configured agents.")
    @click.option("--store", metavar="PATH", help="The store with this index or database.")
    @wraps(command)
    def wrapper(agent: str | None, all_agents: bool, store: str | None, **rest: Any) -> Any:
        given = {"--agent": agent, "--all-agents": all_agents or None, "--store": store}
        names = [name for name, value in given.items() if value is not None]
        if len(names) > 1:
            raise click.UsageError(f"{' and '.join(names)} cannot be used together")
        if "" in given.values():
            raise click.UsageError(f"{names[0]} cannot be empty")
        return command(selection=Selection(load_config(), agent, all_agents, store), **rest)

    return wrapper


@contextmanager
def skipping_store(
    location: Location,
    kind: type[OpenClawError],
    *,
    may_skip: bool = True,
    report: Callable[[str], None] = terminal.warn,
) -> Iterator[None]:
    """If `may_skip`, report an OSError or an error of this kind, and go on after the block."""
    try:
        yield
    except (kind, OSError) as error:
        if not may_skip:
            raise
        report(f"agent {location.agent_id} is left out: {terminal.explain(error)}")


def exit_on_problems(problems: list[str]) -> None:
    for problem in problems:
        terminal.fail(problem)
    if problems:
        raise click.exceptions.Exit(1)


def confirm(question: str) -> None:
    """Ask on the terminal, and abort unless the user agrees."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise click.UsageError("there is no terminal to ask on: add --yes to go ahead")
    click.confirm(terminal.plain(question), abort=True, err=True)
