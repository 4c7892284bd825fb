"""`openclaw pairing`. It works on the store itself, and a running gateway follows at once."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from _fastcore.keys import fold
from openclaw import clock
from openclaw.cli import cells, terminal
from openclaw.cli.options import flag, json_option, load_config
from openclaw.config import ids
from openclaw.config.loading import Config
from openclaw.engine import opening
from openclaw.engine import pairing as requests
from openclaw.engine.rules import Rules
from openclaw.errors import NotFoundError
from openclaw.sessions.people import owner_line, recipient_id
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.opening import open_at

_channel_option = click.option("--channel", "named", metavar="NAME", help="The same as CHANNEL.")
_account_option = click.option("--account", metavar="ID", help="Only this account of the channel.")


@contextmanager
def _store(config: Config) -> Iterator[Store | None]:
    location = config.location(config.settings.default_agent)
    opening.refuse_unless_imported(location, databases := locate(location))
    if databases.exists:
        with open_at(location) as store:
            yield store
    else:
        yield None


@click.group()
def pairing() -> None:
    """Let in people who have written to the bot, and were given a code.

    \b
    Example:
      openclaw pairing approve telegram K7M2XQ9P
    """


@pairing.command("list")
@click.argument("channel", required=False)
@_channel_option
@_account_option
@flag("--approved", help="List those who are approved, in place of those who wait.")
@json_option
def list_requests(
    channel: str | None, named: str | None, account: str | None, approved: bool, as_json: bool
) -> None:
    """List who waits for approval, on one channel or on all.

    \b
    Example:
      openclaw pairing list telegram
    """
    channel, now = fold(channel or named or "") or None, clock.now_ms()

    def is_wanted(its_channel: str, its_account: str) -> bool:
        return channel in (None, its_channel) and (
            account is None or ids.account_id(account) == its_account
        )

    with _store(load_config()) as store:
        waiting = requests.waiting(store, now) if store else []
        senders = [
            each for each in (requests.approved(store) if store else ()) if is_wanted(*each[:2])
        ]
    if approved:
        rows = [dict(zip(("channel", "accountId", "id"), each, strict=True)) for each in senders]
        lines = [f"{place}:{sender}  account {own}" for place, own, sender in senders]
        terminal.print_result(
            as_json, {"channel": channel, "approved": rows}, lines or ["Nobody is approved."]
        )
        return
    waiting = [each for each in waiting if is_wanted(each.channel, each.account)]
    listed = [each.described() | ({} if channel else {"channel": each.channel}) for each in waiting]
    lines = [_request_line(each, now) for each in waiting]
    terminal.print_result(
        as_json, {"channel": channel, "requests": listed}, lines or ["Nobody waits for approval."]
    )


def _request_line(request: requests.PairingRequest, now: int) -> str:
    age = cells.age(now - request.created_at)
    return f"{request.code}  {request.channel}:{request.id}  account {request.account}  {age}"


@pairing.command()
@click.argument("words", nargs=-1, required=True, metavar="CHANNEL CODE")
@_channel_option
@_account_option
@flag("--notify", expose_value=False, hidden=True)
def approve(words: tuple[str, ...], named: str | None, account: str | None) -> None:
    """Admit the DMs of the person who was given this code.

    \b
    Example:
      openclaw pairing approve telegram K7M2XQ9P
    """
    if len(words) + bool(named) != 2:
        raise click.UsageError("give a channel and a code")
    config, channel = load_config(), fold(named or words[0])
    with _store(config) as store:
        if store is None:
            raise NotFoundError("nobody waits for approval")
        with store.transaction():
            own = account and ids.account_id(account)
            request = requests.settle(store, channel, words[-1], own, clock.now_ms(), approve=True)
    lines = [f"Approved {channel}:{request.id}."]
    if not Rules(config).router.people.knows_owner:
        line = owner_line([f"{channel}:{request.id}"])
        lines.append(f"If that is you, this config gives you the main session and memory: {line}")
    terminal.print_lines(lines)


@pairing.command()
@click.argument("channel")
@click.argument("sender")
@_account_option
def revoke(channel: str, sender: str, account: str | None) -> None:
    """Withdraw an approval. What the person has written stays.

    \b
    Example:
      openclaw pairing revoke telegram 1001
    """
    channel = fold(channel)
    wanted = channel, recipient_id(channel, sender)
    with _store(load_config()) as store:
        approvals = requests.approved(store) if store else []
        accounts = [own for place, own, who in approvals if (place, who) == wanted]
        accounts = [each for each in accounts if account is None or ids.account_id(account) == each]
        if not (store and accounts):
            raise NotFoundError(
                "that sender is not approved: see `openclaw pairing list --approved`"
            )
        for own in accounts:
            requests.set_approved(store, channel, own, wanted[1], False)
    terminal.print_lines([f"Revoked {':'.join(wanted)}."])
