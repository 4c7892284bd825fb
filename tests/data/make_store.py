"""Writes the sample stores of today's format versions: python -m tests.data.make_store

Run it once for each new version. The samples of released versions never change.
"""

import json
import random
import shutil
import tarfile
import tempfile
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from openclaw.store.opening import open_at
from openclaw.store.postgres import schema as postgres_schema
from openclaw.store.search import indexing
from openclaw.store.sqlite import schema
from openclaw.store.types import MediaFile
from tests import writing
from tests.postgres_server import running_postgres
from tests.support import MAIN, Site, encode, joined, message, transcript


def fill(site):
    skills = {"prompt": random.Random(1).randbytes(600).hex()}
    site.add("main", ["नमस्ते 你好 🦞", "cut \ud83d"], label="主要", skillsSnapshot=skills, odd=[1.5])
    site.add("cron:job", sessionId="shared", archivedAt=1)
    site.add("cron:job:run:1", ["<cron:job>"], sessionId="shared", archivedAt=1)
    site.add("hook:old", days_old=40, skillsSnapshot=skills)
    site.add("deleted")
    site.write("id0.trajectory.jsonl", b'{"type":"session.started"}\n')
    site.write("orphan.jsonl", joined(transcript("orphan", ["alone"])))
    site.imported().ok("sessions", "purge", "--import-archive")
    shutil.rmtree(site.state / "session-sqlite-migration-runs")
    with open_at(site.location) as store:
        writing.patch(store, MAIN, {"sessionId": "second"})
        writing.append(store, MAIN, transcript("second", ["sealed " * 6000]))
        said = json.loads(message("hot", "in the tail", "second.0"))
        said["message"]["__openclaw"] = {"media": [{"url": "media://inbound/a.txt"}]}
        writing.append(store, MAIN, [encode(said)])
        store.media.add(MAIN, [MediaFile("a.txt", sha256(b"a file").hexdigest(), b"a file")])
    site.write("stray.jsonl", b"not JSON \xff", days_old=40)
    with open_at(site.location) as store:
        indexing.catch_up(store)
    site.cleanup()
    site.ok("sessions", "delete", "deleted", "--yes")


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "sample")
        site = Site(root / "state")
        fill(site)
        site.lines[MAIN] = site.export(MAIN)
        writing.leave_in_journal(site, [(MAIN, "in the journal")])
        site.ok("backup", "create", "--output", root / "backup.tar.zst")
        copy = Site(shutil.copytree(site.state, Path(folder, "copy")))
        copy.ok("sessions", "restore", "--match", "*")
        copy.ok("sessions", "export", "--format", "legacy", "--output", root / "expected")
        save(root, f"store-v{len(schema.MIGRATIONS)}")
        with running_postgres() as postgres:
            site.ok("sessions", "copy", "--to", postgres.url())
            with open_at(replace(site.location, url=postgres.url())) as store:
                indexing.catch_up(store)
            (root / "dump.sql").write_bytes(postgres.run("pg_dump", "--no-owner", postgres.url()))
        shutil.rmtree(site.state)
        (root / "backup.tar.zst").unlink()
        save(root, f"postgres-v{len(postgres_schema.MIGRATIONS)}")


def save(root, name):
    path = Path(__file__).with_name(f"{name}.tar.gz")
    if not path.exists():
        with tarfile.open(path, "x:gz") as archive:
            archive.add(root, ".")


if __name__ == "__main__":
    main()
