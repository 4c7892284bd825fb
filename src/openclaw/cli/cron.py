"""`openclaw cron`."""

from typing import Any

import click

from openclaw import clock
from openclaw.cli import remote, terminal
from openclaw.cli.options import Count, flag, json_option, load_config
from openclaw.client import discovery
from openclaw.client.discovery import ConnectionOptions
from openclaw.config.quantities import parse_duration
from openclaw.errors import OpenClawError

_CALL_TIMEOUT_MS = 30_000


def _call(connection: ConnectionOptions, method: str, **params: Any) -> Any:
    address = discovery.configured_gateway(load_config(), connection)
    given = {name: value for name, value in params.items() if value is not None}
    with remote.connect(address, connection.timeout_ms or _CALL_TIMEOUT_MS) as gateway:
        return gateway.call(method, given)


def _job_line(job: dict[str, Any]) -> str:
    due_at = job["enabled"] and job["state"].get("nextRunAtMs")
    due = clock.to_iso(due_at)[:19] + "Z" if due_at else "never"
    last = job["state"].get("lastStatus", "-")
    return f"{job['id']}  next {due:20}  last {last:5}  {job['name']}"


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


@cron.command()
@click.option("--name", required=True, metavar="TEXT", help="What to call it.")
@click.option("--at", metavar="TIME", help="Once: an ISO time, or a duration from now.")
@click.option("--every", metavar="DURATION", help="Again and again, such as 10m.")
@click.option("--cron", "expression", metavar="EXPR", help="By a cron expression.")
@click.option("--tz", metavar="ZONE", help="The expression's time zone [the gateway's].")
@click.option("--message", metavar="TEXT", help="Run a turn with this.")
@click.option("--system-event", metavar="TEXT", help="Give the main session this notice.")
@click.option("--session", metavar="TARGET", help="isolated, main or session:KEY.")
@click.option("--agent", metavar="ID", help="The agent.")
@click.option("--channel", default="last", metavar="NAME", help="Where the reply goes [last].")
@click.option("--to", default="", metavar="PEER", help="To whom, on that channel.")
@flag("--no-deliver", help="Send the reply nowhere.")
@remote.connection_options
@json_option
def add(connection: ConnectionOptions, as_json: bool, **given: Any) -> None:
    """Add a job.

    \b
    Example:
      openclaw cron add --name tea --at 20m --system-event "The tea is ready"
    """
    message, notice = given["message"], given["system_event"]
    if (message is None) == (notice is None):
        raise click.UsageError("give one of --message and --system-event")
    delivery = {"mode": "none" if given["no_deliver"] else "announce"}
    if given["to"] or given["channel"] != "last":
        delivery |= {"channel": given["channel"], "to": given["to"]}
    turn, event = {"kind": "agentTurn", "message": message}, {"kind": "systemEvent", "text": notice}
    job = _call(
        connection,
        "cron.add",
        name=given["name"],
        agentId=given["agent"],
        schedule=_schedule(given["at"], given["every"], given["expression"], given["tz"]),
        sessionTarget=given["session"] or ("isolated" if notice is None else "main"),
        wakeMode="now",
        payload=turn if notice is None else event,
        delivery=delivery,
    )
    terminal.print_result(as_json, job, [_job_line(job)])


def _schedule(
    at: str | None, every: str | None, expression: str | None, zone: str | None
) -> dict[str, Any]:
    if [at, every, expression].count(None) != 2 or (zone and not expression):
        raise click.UsageError("give one of --at, --every and --cron; --tz goes with --cron")
    if expression is not None:
        return {"kind": "cron", "expr": expression} | ({"tz": zone} if zone else {})
    if at and clock.from_iso(at):
        return {"kind": "at", "at": at}
    try:
        span = parse_duration((at or every or "").removeprefix("+"), "m")
    except ValueError as error:
        raise click.UsageError(f"{'--at' if every is None else '--every'}: {error}") from None
    if every is None:
        return {"kind": "at", "at": clock.to_iso(clock.now_ms() + span)}
    return {"kind": "every", "everyMs": span}


@cron.command("list")
@remote.connection_options
@json_option
def list_jobs(connection: ConnectionOptions, as_json: bool) -> None:
    """List the jobs.

    \b
    Example:
      openclaw cron list
    """
    found = _call(connection, "cron.list")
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
    started = _call(connection, "cron.run", id=job, mode="due" if due else "force")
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
    found = _call(connection, "cron.runs", id=job or named, limit=limit)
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
    terminal.print_result(as_json, _call(connection, "cron.remove", id=job), [f"Removed {job}"])


cron.add_command(remove, "rm")
