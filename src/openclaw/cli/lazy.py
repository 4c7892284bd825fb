from importlib import import_module
from typing import Any

import click


class LazyGroup(click.Group):
    """Imports a command's module only when it runs, since imports dominate a short command."""

    def __init__(self, *args: Any, modules: dict[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        is_unknown = args[0] not in self._modules and not ctx.resilient_parsing
        if is_unknown and (meant := self._suggestion(ctx, args[0])):
            ctx.fail(f"there is no command {args[0]!r}: try `{ctx.command_path} {meant}`")
        return super().resolve_command(ctx, args)

    def _suggestion(self, ctx: click.Context, typed: str) -> str | None:
        """The `sessions` subcommand of this name, or else a command with a similar name."""
        from difflib import get_close_matches

        group = self.get_command(ctx, "sessions")
        if isinstance(group, click.Group) and typed in group.list_commands(ctx):
            return f"sessions {typed}"
        return next(iter(get_close_matches(typed, self._modules, 1, 0.75)), None)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._modules:
            return None
        module = import_module(f"openclaw.cli.{self._modules[cmd_name]}")
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == cmd_name)
