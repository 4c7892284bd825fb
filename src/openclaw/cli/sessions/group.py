"""`openclaw sessions`, which by itself is `sessions list`."""

from typing import Any

import click
from click.core import ParameterSource

from openclaw.cli.lazy import LazyGroup
from openclaw.cli.sessions.listing import list_sessions

_MODULES = {
    "archive": "edit",
    "cleanup": "cleanup",
    "compact": "compact",
    "copy": "copy",
    "delete": "edit",
    "export": "export",
    "export-trajectory": "trajectory",
    "list": "listing",
    "purge": "purge",
    "restore": "restore",
    "search": "search",
    "show": "show",
    "tail": "tail",
    "unarchive": "edit",
    "usage": "usage",
}


@click.group(
    cls=LazyGroup,
    modules={name: f"sessions.{module}" for name, module in _MODULES.items()},
    invoke_without_command=True,
    params=list(list_sessions.params),
)
@click.pass_context
def sessions(context: click.Context, /, **values: Any) -> None:
    """List sessions, or work on them with a subcommand.

    \b
    Example:
      openclaw sessions --active 60 --match 'agent:main:telegram:*'
    """
    name = context.invoked_subcommand
    if name is None:
        context.invoke(list_sessions, **values)
        return
    # A flag before the subcommand is that subcommand's default. Only `--limit all` gives None.
    subcommand = sessions.get_command(context, name)
    accepted = {param.name for param in subcommand.params} if subcommand else set()
    given = {}
    for param in sessions.params:
        if context.get_parameter_source(param.name) is ParameterSource.COMMANDLINE:
            if param.name not in accepted:
                raise click.UsageError(f"{param.opts[0]} does not apply to `sessions {name}`")
            given[param.name] = "all" if values[param.name] is None else values[param.name]
    context.default_map = {name: given}
