"""A cron job as Node's releases and clients write it, in the form that `CronJob` has."""

from typing import Any

import msgspec

from openclaw import clock
from openclaw.errors import InvalidInputError
from openclaw.sessions.cron.jobs import CronJob

Fields = dict[str, Any]
# The oldest jobs have these beside their name, and later ones have the last five in their payload.
_LOOSE_FIELDS = "message text model thinking timeoutSeconds deliver channel provider to threadId"


def is_no(value: object) -> bool:
    """A file that was edited by hand may say it in several ways."""
    return str(value).strip().lower() in ("false", "0", "no", "off")


def job_from(written: Fields) -> CronJob:
    """Raises for a job that would do something else here than it does in Node."""
    try:
        return msgspec.convert(normalised(written), CronJob, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"the job is not valid: {error}") from None


def normalised(written: Fields) -> Fields:
    job = _fields(written)
    if job.get("trigger"):
        raise InvalidInputError("a job with a trigger script cannot run here")
    loose = {name: job[name] for name in _LOOSE_FIELDS.split() if name in job}
    schedule, payload = (
        _schedule(job.get("schedule")),
        _payload(loose | _fields(job.get("payload"))),
    )
    target = job.get("sessionTarget") or (
        "main" if payload.get("kind") == "systemEvent" else "isolated"
    )
    if target == "current":
        target = f"session:{job['sessionKey']}" if job.get("sessionKey") else "isolated"
    given = job.get("delivery")
    delivery = _delivery(_fields(given if isinstance(given, dict) else {"mode": given}), payload)
    return job | {
        "schedule": schedule,
        "payload": payload,
        "sessionTarget": target,
        "delivery": delivery,
    }


def _fields(value: Any) -> Fields:
    """An object without its nulls, which Node writes for "not set"."""
    items = value.items() if isinstance(value, dict) else ()
    return {name: each for name, each in items if each is not None}


def _schedule(written: Any) -> Fields:
    schedule = {"expr": written} if isinstance(written, str) else _fields(written)
    if "cron" in schedule:
        schedule.setdefault("expr", schedule["cron"])
    at = schedule.get("at", schedule.get("atMs"))
    if moment := clock.read_time(at):
        at = at if isinstance(at, str) and not at.isdecimal() else clock.to_iso(moment)
    kinds = {"at": at, "every": schedule.get("everyMs"), "cron": schedule.get("expr")}
    kind = schedule.get("kind") or next((name for name, has in kinds.items() if has), "")
    return schedule | {"kind": str(kind).lower(), "at": at}


def _payload(payload: Fields) -> Fields:
    kind = payload.get("kind") or ("agentTurn" if "message" in payload else "systemEvent")
    spelled = {"agentturn": "agentTurn", "systemevent": "systemEvent"}
    return payload | {"kind": spelled.get(str(kind).lower(), kind)}


def _delivery(delivery: Fields, payload: Fields) -> Fields:
    old = {
        "mode": "none" if is_no(payload.get("deliver")) else "announce",
        "channel": payload.get("channel") or payload.get("provider"),
        "to": payload.get("to"),
        "threadId": payload.get("threadId"),
    }
    given = (*old.items(), *delivery.items())
    merged = {name: value for name, value in given if value not in (None, "")}
    mode = "none" if is_no(merged["mode"]) else str(merged["mode"]).strip().lower()
    if mode == "webhook":
        raise InvalidInputError("a job that delivers to a webhook cannot run here")
    to = {"to": str(merged["to"])} if "to" in merged else {}
    return merged | to | {"mode": "announce" if mode == "deliver" else mode}


def patched(job: CronJob, patch: Fields) -> CronJob:
    """A payload of the same kind, and a delivery, are changed field by field."""
    fields: Fields = msgspec.to_builtins(job)
    changes = {
        name: value for name, value in patch.items() if name not in ("id", "state", "createdAtMs")
    }
    payload = changes.get("payload")
    if isinstance(payload, dict) and payload.get("kind") in (None, fields["payload"]["kind"]):
        changes["payload"] = fields["payload"] | payload
    elif payload and "sessionTarget" not in changes:
        changes["sessionTarget"] = None
    if isinstance(delivery := changes.get("delivery"), dict):
        # A recipient belongs to the channel that it was given for, and a thread to its chat.
        old = fields["delivery"]
        if delivery.get("channel", old.get("channel")) != old.get("channel"):
            old = {"mode": old["mode"]}
        elif delivery.get("to", old.get("to")) != old.get("to"):
            old = old | {"threadId": None}
        changes["delivery"] = old | delivery
    return job_from(fields | changes)
