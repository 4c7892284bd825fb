"""Reads what Node keeps beside its sessions: cron jobs, approved senders and Telegram's offset."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from openclaw import files
from openclaw.errors import StoreError
from openclaw.migrate.node_tables import SHARED_DATABASE, table_rows
from openclaw.sessions import jsontext

Fields = dict[str, Any]
TELEGRAM_OFFSETS = "telegram offsets"  # the name under which the default agent's store has them
_ALLOW_FROM = "-allowFrom.json"


class NodeExtras:
    """`problems` names each file or row that could not be read. The rest is still given."""

    def __init__(self, state: str) -> None:
        self._state = state
        self.problems: list[str] = []

    def _rows(self, table: str, columns: str, where: str = "1") -> list[Fields]:
        try:
            return table_rows(f"{self._state}/{SHARED_DATABASE}", table, where, columns.split())
        except StoreError as error:
            self.problems.append(f"{table}: {error}")
            return []

    def _parsed(self, data: bytes | str, where: str) -> Any:
        data = data if isinstance(data, bytes) else data.encode()
        with suppress(*jsontext.UNREADABLE):
            return msgspec.json.decode(jsontext.mend(data))
        import pyjson5  # It is slow to import, and only a file that was edited needs it.

        try:
            return pyjson5.decode(data.decode("utf-8-sig").strip() or "null")
        except (pyjson5.Json5Exception, ValueError):
            self.problems.append(f"{where} is not JSON in UTF-8: mend it, and import again")
            return None

    def _file(self, path: str) -> Any:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            return self._parsed(file.read(), path)

    def cron_jobs(self, path: str) -> list[Fields]:
        """A job in the table is newer than the one with its id in the file at `path`."""
        jobs: dict[str, Fields] = {}
        for row in self._rows("cron_jobs", "job_id job_json"):
            job = self._parsed(row["job_json"], f"the cron job {row['job_id']}")
            state = self._parsed(row.get("state_json") or "{}", f"the cron job {row['job_id']}")
            if isinstance(job, dict):
                is_enabled = job.get("enabled", True) and row.get("enabled", True)
                jobs[row["job_id"]] = job | {
                    "id": row["job_id"],
                    "enabled": bool(is_enabled),
                    "state": state,
                }
        document = self._file(path)
        listed = document.get("jobs") if isinstance(document, dict) else document
        uses: Counter[str] = Counter()
        for number, job in enumerate(listed if isinstance(listed, list) else ()):
            if isinstance(job, dict):
                name = str(
                    job.get("id") or job.get("jobId") or f"imported-{job.get('name') or number}"
                )
                uses[name] += 1  # Someone may have copied a job by hand, with its id.
                job_id = name if uses[name] == 1 else f"{name}-{uses[name]}"
                jobs.setdefault(job_id, job | {"id": job_id})
        return list(jobs.values())

    def checklists(self) -> dict[str, str]:
        """By job, the text that newer releases keep in place of HEARTBEAT.md."""
        return {
            row["job_id"]: row["content"]
            for row in self._rows("cron_job_scratch", "job_id content")
            if row["content"]
        }

    def approved_senders(self, channels: Collection[str]) -> Iterator[tuple[str, str, str]]:
        """The channel, account and id of each. A file's name is split after one of `channels`."""
        for row in self._rows("channel_pairing_allow_entries", "channel_key account_id entry"):
            yield row["channel_key"], row["account_id"], str(row["entry"])
        for entry in files.scan(f"{self._state}/credentials"):
            if entry.name.endswith(_ALLOW_FROM):
                stem = entry.name.removesuffix(_ALLOW_FROM)
                named = (each for each in channels if f"{stem}-".startswith(f"{each}-"))
                channel = max(named, key=len, default=stem.partition("-")[0])
                document = self._file(entry.path)
                listed = document.get("allowFrom") if isinstance(document, dict) else None
                for sender in listed if isinstance(listed, list) else ():
                    yield channel, stem[len(channel) + 1 :], str(sender)

    def telegram_offsets(self) -> dict[str, Fields]:
        """By account, the last update that Node has taken, and the bot that it was for."""
        found = {}
        for entry in files.scan(f"{self._state}/telegram"):
            if entry.name.startswith("update-offset-") and entry.name.endswith(".json"):
                found[entry.name[len("update-offset-") : -len(".json")]] = self._file(entry.path)
        offsets = "namespace = 'telegram.update-offsets'"
        for row in self._rows("plugin_state_entries", "entry_key value_json", offsets):
            found[row["entry_key"]] = self._parsed(row["value_json"], "Telegram's update offset")
        return {
            account: {"lastUpdateId": fields["lastUpdateId"], "botId": fields.get("botId")}
            for account, fields in found.items()
            if isinstance(fields, dict) and type(fields.get("lastUpdateId")) is int
        }
