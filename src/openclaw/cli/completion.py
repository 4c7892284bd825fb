"""`openclaw completion`."""

import click
from click.shell_completion import get_completion_class

from openclaw.cli import terminal


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that has a shell complete commands and flags.

    \b
    Examples:
      eval "$(openclaw completion bash)"
      openclaw completion fish > ~/.config/fish/completions/openclaw.fish
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(context.find_root().command, {}, "openclaw", "_OPENCLAW_COMPLETE").source()
    terminal.write([script.encode(), b"\n"])
