"""`openclaw cron`."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from openclaw import clock
from openclaw.cli import remote, terminal
from openclaw.cli.options import Count, flag, json_option
from openclaw.client.discovery import ConnectionOptions
from openclaw.config.quantities import parse_duration
from openclaw.config.turns import zone_named
from openclaw.errors import OpenClawError


def _time(at: int | None) -> str:
    return clock.to_iso(at)[:19] + "Z" if at else "never"


def _job_line(job: dict[str, Any]) -> str:
    due = _time(job["state"].get("nextRunAtMs")) if job["enabled"] else "never (disabled)"
    last, reason = job["state"].get("lastStatus", "-"), job.get("disabledReason")
    return f"{job['id']}  next {due:20}  last {last:5}  {job['name']}" + (
        f" ({reason})" if reason else ""
    )


def _run_line(entry: dict[str, Any]) -> str:
    words = " ".join((entry.get("error") or entry.get("summary", "")).split())
    return f"{clock.to_iso(entry['ts'])[:19]}Z  {entry['status']:5}  {words[:100]}"


@click.group()
def cron() -> None:
    """Jobs that the gateway runs on a schedule.

    \b
    Example:
      openclaw cron add --name news --cron "0 8 * * *" --message "Sum up the news"
    """


_JOB_OPTIONS = (
    click.option("--at", metavar="TIME", help="Once: an ISO time, or a duration from now."),
    click.option("--every", metavar="DURATION", help="Again and again, such as 10m."),
    click.option("--cron", "expression", metavar="EXPR", help="By a cron expression."),
    click.option(
        "--tz", metavar="ZONE", help="The zone of --cron [the gateway's], or of --at [UTC]."
    ),
    click.option("--message", metavar="TEXT", help="Run a turn with this."),
    click.option("--system-event", metavar="TEXT", help="Give the main session this notice."),
    click.option("--model", metavar="NAME", help="The model of its turns."),
    click.option("--thinking", metavar="LEVEL", help="How hard that reasons."),
    click.option("--session", metavar="TARGET", help="isolated, main or session:KEY."),
    click.option("--channel", metavar="NAME", help="Where the reply goes [the last chat's]."),
    click.option("--to", metavar="PEER", help="To whom [the last chat]."),
    click.option("--account", metavar="ID", help="Through which account."),
    click.option("--thread-id", metavar="ID", help="Into which thread or topic."),
    flag("--announce", "--deliver", help="Send the reply, as a new job does anyway."),
    flag("--no-deliver", help="Send the reply nowhere."),
)


def _job_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_JOB_OPTIONS):
        command = option(command)
    return command


def _job_fields(given: dict[str, Any]) -> dict[str, Any]:
    """The fields of a job that the options name, and no others."""
    message, notice = given["message"], given["system_event"]
    if message is not None and notice is not None:
        raise click.UsageError("give one of --message and --system-event")
    kind = "agentTurn" if message is not None else None if notice is None else "systemEvent"
    mode = "none" if given["no_deliver"] else "announce" if given["announce"] else None
    times = given["at"], given["every"], given["expression"], given["tz"]
    fields = {
        "name": given["name"],
        "schedule": _schedule(*times) if any(each is not None for each in times) else None,
        "sessionTarget": given["session"],
        "payload": _named(
            kind=kind,
            message=message,
            text=notice,
            model=given["model"],
            thinking=given["thinking"],
        ),
        "delivery": _named(
            mode=mode,
            channel=given["channel"],
            to=given["to"],
            accountId=given["account"],
            threadId=given["thread_id"],
        ),
    }
    return {name: value for name, value in fields.items() if value}


def _named(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


@cron.command()
@click.option("--name", required=True, metavar="TEXT", help="What to call it.")
@click.option("--agent", metavar="ID", help="The agent.")
@_job_options
@remote.connection_options
@json_option
def add(connection: ConnectionOptions, as_json: bool, **given: Any) -> None:
    """Add a job.

    \b
    Example:
      openclaw cron add --name tea --at 20m --system-event "The tea is ready"
    """
    fields = _job_fields(given)
    if "kind" not in fields.get("payload", {}):
        raise click.UsageError("give one of --message and --system-event")
    if "schedule" not in fields:
        raise click.UsageError("give one of --at, --every and --cron")
    target = "isolated" if given["system_event"] is None else "main"
    usual = {"sessionTarget": target, "wakeMode": "now", "agentId": given["agent"]}
    delivery = {"delivery": {"mode": "announce"} | fields.get("delivery", {})}
    job = remote.call(connection, "cron.add", **usual | fields | delivery)
    terminal.print_result(as_json, job, [_job_line(job)])


@cron.command()
@click.argument("job")
@click.option("--name", metavar="TEXT", help="What to call it.")
@_job_options
@click.option("--enable/--disable", "enabled", default=None, help="Turn it on or off too.")
@remote.connection_options
@json_option
def edit(
    job: str, enabled: bool | None, connection: ConnectionOptions, as_json: bool, **given: Any
) -> None:
    """Change what the options name, and keep the rest.

    \b
    Example:
      openclaw cron edit JOB --cron "30 7 * * MON-FRI" --tz Europe/Paris
    """
    if not (patch := _job_fields(given) | _named(enabled=enabled)):
        raise click.UsageError("name something to change")
    _update(connection, job, patch, as_json)


def _update(connection: ConnectionOptions, job: str, patch: dict[str, Any], as_json: bool) -> None:
    changed = remote.call(connection, "cron.update", id=job, patch=patch)
    terminal.print_result(as_json, changed, [_job_line(changed)])


@cron.command()
@click.argument("job")
@remote.connection_options
@json_option
def enable(job: str, connection: ConnectionOptions, as_json: bool) -> None:
    """Let a job run again, from its next time on.

    \b
    Example:
      openclaw cron enable JOB
    """
    _update(connection, job, {"enabled": True}, as_json)


@cron.command()
@click.argument("job")
@remote.connection_options
@json_option
def disable(job: str, connection: ConnectionOptions, as_json: bool) -> None:
    """Keep a job from running, without removing it.

    \b
    Example:
      openclaw cron disable JOB
    """
    _update(connection, job, {"enabled": False}, as_json)


@cron.command()
@remote.connection_options
@json_option
def status(connection: ConnectionOptions, as_json: bool) -> None:
    """Say whether jobs run, and when the next one does.

    \b
    Example:
      openclaw cron status
    """
    found = remote.call(connection, "cron.status")
    state = found.get("pausedBecause") and f"paused, since {found['pausedBecause']}"
    lines = [
        f"Cron: {state or ('on' if found['enabled'] else 'off')}",
        f"Jobs: {found['jobs']:,}, next at {_time(found['nextWakeAtMs'])}",
    ]
    terminal.print_result(as_json, found, lines)


def _schedule(
    at: str | None, every: str | None, expression: str | None, zone: str | None
) -> dict[str, Any]:
    if [at, every, expression].count(None) != 2 or (zone and every):
        raise click.UsageError("give one of --at, --every and --cron; --every takes no --tz")
    if expression is not None:
        return {"kind": "cron", "expr": expression} | ({"tz": zone} if zone else {})
    if at and clock.from_iso(at):
        return {"kind": "at", "at": _in_zone(at, zone) if zone else at}
    try:
        span = parse_duration((at or every or "").removeprefix("+"), "m")
    except ValueError as error:
        raise click.UsageError(f"{'--at' if every is None else '--every'}: {error}") from None
    if every is None:
        return {"kind": "at", "at": clock.to_iso(clock.now_ms() + span)}
    return {"kind": "every", "everyMs": span}


def _in_zone(at: str, zone: str) -> str:
    moment = datetime.fromisoformat(at)
    try:
        return moment.replace(tzinfo=moment.tzinfo or zone_named(zone, "--tz")).isoformat()
    except ValueError as error:
        raise click.UsageError(str(error)) from None


@cron.command("list")
@flag("--all", expose_value=False, help="Disabled jobs are listed either way.")
@remote.connection_options
@json_option
def list_jobs(connection: ConnectionOptions, as_json: bool) -> None:
    """List the jobs.

    \b
    Example:
      openclaw cron list
    """
    found = remote.call(connection, "cron.list", includeDisabled=True)
    terminal.print_result(as_json, found, list(map(_job_line, found["jobs"])) or ["No cron jobs."])


@cron.command()
@click.argument("job")
@flag("--due", help="Only if it is due.")
@remote.connection_options
@json_option
def run(job: str, due: bool, connection: ConnectionOptions, as_json: bool) -> None:
    """Start a job now.

    \b
    Example:
      openclaw cron run JOB
    """
    started = remote.call(connection, "cron.run", id=job, mode="due" if due else "force")
    if not started.get("enqueued"):
        raise OpenClawError(f"the job was not started: {started.get('reason')}")
    terminal.print_result(as_json, started, [f"Started run {started['runId']}"])


@cron.command()
@click.argument("job", required=False)
@click.option("--id", "named", metavar="JOB", help="The same as JOB.")
@click.option("--limit", type=Count(), help="This many [50].")
@remote.connection_options
@json_option
def runs(
    job: str | None,
    named: str | None,
    limit: int | None,
    connection: ConnectionOptions,
    as_json: bool,
) -> None:
    """Show a job's runs, newest first.

    \b
    Example:
      openclaw cron runs JOB --limit 5
    """
    if not (job or named):
        raise click.UsageError("name a job")
    found = remote.call(connection, "cron.runs", id=job or named, limit=limit)
    terminal.print_result(
        as_json, found, list(map(_run_line, found["entries"])) or ["No runs yet."]
    )


@cron.command()
@click.argument("job")
@remote.connection_options
@json_option
def remove(job: str, connection: ConnectionOptions, as_json: bool) -> None:
    """Remove a job and its log. The sessions of its runs stay.

    \b
    Example:
      openclaw cron remove JOB
    """
    terminal.print_result(
        as_json, remote.call(connection, "cron.remove", id=job), [f"Removed {job}"]
    )


cron.add_command(remove, "rm")
