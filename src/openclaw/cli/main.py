"""The entry point, which turns errors into messages and exit statuses."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

# Imports allocate many objects and no garbage, so collecting during them only wastes time.
gc.set_threshold(100_000)

import click  # noqa: E402

from openclaw import __version__  # noqa: E402
from openclaw.cli import terminal  # noqa: E402
from openclaw.cli.lazy import LazyGroup  # noqa: E402
from openclaw.config.paths import Paths  # noqa: E402
from openclaw.errors import OpenClawError  # noqa: E402

_EXIT_INTERRUPTED = 130
_COMMANDS = (
    "agent",
    "backup",
    "channels",
    "completion",
    "cron",
    "dashboard",
    "doctor",
    "gateway",
    "health",
    "pairing",
    "security",
    "status",
)


@click.group(
    cls=LazyGroup,
    modules={name: name for name in _COMMANDS} | {"sessions": "sessions.group"},
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--profile", metavar="NAME", help="Keep state in ~/.openclaw-NAME.")
@click.option("--dev", is_flag=True, help="The same as --profile dev, on port 19001.")
@click.version_option(__version__, "-V", "--version", message="%(version)s")
@click.pass_context
def openclaw(context: click.Context, profile: str | None, dev: bool) -> None:
    """An OpenClaw gateway, and the tools for its sessions.

    \b
    Example:
      openclaw doctor --fix && openclaw sessions cleanup --dry-run
    """
    if dev and profile:
        raise click.UsageError("--dev and --profile cannot be used together")
    context.obj = Paths.find(os.environ, "dev" if dev else profile)


def run(arguments: Sequence[str]) -> int:
    try:
        return openclaw.main(arguments, "openclaw", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "openclaw"
        terminal.fail(f"{error.format_message()} (see `{path} --help`)")
    except click.Abort:
        terminal.fail("stopped")
        return _EXIT_INTERRUPTED
    except (OpenClawError, OSError, UnicodeError) as error:
        terminal.fail(terminal.explain(error))
    return 1


def main() -> NoReturn:
    status = run(sys.argv[1:])
    # All files are closed and all output is flushed; tearing down modules would only take time.
    os._exit(status)
