"""Cron jobs and their runs."""

from openclaw import limits
from openclaw.store.sql.writing import SqlTables


class SqlCronStore(SqlTables):
    def jobs(self) -> list[bytes]:
        return [body for (body,) in self._db.execute("SELECT body FROM cron_jobs ORDER BY rowid")]

    def job(self, job_id: str) -> bytes | None:
        query = "SELECT body FROM cron_jobs WHERE id = ?"
        body: bytes | None = self._db.execute(query, (job_id,)).get
        return body

    def save(self, job_id: str, body: bytes) -> None:
        query = """INSERT INTO cron_jobs (id, body) VALUES (?, ?)
            ON CONFLICT (id) DO UPDATE SET body = excluded.body"""
        self._write(query, job_id, body)

    def remove(self, job_id: str) -> None:
        with self._store.transaction():
            self._db.execute("DELETE FROM cron_jobs WHERE id = ?", (job_id,))
            self._db.execute("DELETE FROM cron_runs WHERE job = ?", (job_id,))

    def add_run(self, job_id: str, key: str, body: bytes) -> None:
        with self._store.transaction():
            query = "INSERT INTO cron_runs (job, key, body) VALUES (?, ?, ?)"
            self._db.execute(query, (job_id, key, body))
            query = """DELETE FROM cron_runs WHERE job = ?1 AND id <=
                (SELECT id FROM cron_runs WHERE job = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)"""
            self._db.execute(query, (job_id, limits.CRON_RUNS_MAX))

    def runs(self, job_id: str, limit: int) -> tuple[int, list[bytes]]:
        newest = "SELECT body FROM cron_runs WHERE job = ? ORDER BY id DESC LIMIT ?"
        with self._store.snapshot():
            total = self._db.execute("SELECT count(*) FROM cron_runs WHERE job = ?", (job_id,)).get
            return total, [body for (body,) in self._db.execute(newest, (job_id, limit))]
