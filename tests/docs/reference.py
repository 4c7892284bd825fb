"""Makes docs/cli-reference.md from the commands. `scripts/cli-reference` runs it."""

from pathlib import Path

import click

from openclaw.cli.main import openclaw

PAGE = Path(__file__).parents[2] / "docs/cli-reference.md"
HEAD = """\
# Command reference

Each command's `--help`, as `scripts/cli-reference` collects it. [Commands](cli.md) has what they share.
"""


def walk(command=openclaw, name="openclaw", parent=None):
    """The context of every command, each group before its members."""
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield context
    if isinstance(command, click.Group):
        for each in command.list_commands(context):
            member = command.get_command(context, each)
            if member.name == each:  # not an alias
                yield from walk(member, each, context)


def page():
    sections = (f"## {c.command_path}\n\n```text\n{c.get_help()}\n```\n" for c in walk())
    return "\n".join([HEAD, *sections])


if __name__ == "__main__":
    PAGE.write_text(page())
