import io
import json
import shutil
import tarfile
import threading
from hashlib import sha256

import pytest

from openclaw import files
from openclaw.store.opening import open_at
from tests import writing
from tests.support import MAIN, Site, contents, encode, joined, message, transcript


def write_archive(path, members, manifest):
    with tarfile.open(path, "w:gz") as archive:
        for name, data in (members | {"manifest.json": json.dumps(manifest).encode()}).items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


@pytest.fixture
def restored(site, tmp_path):
    def round_trip(name="backup.tar.zst"):
        site.ok("backup", "create", "--output", tmp_path / name, "--verify")
        site.ok("backup", "restore", tmp_path / name, "--target", tmp_path / f"{name}.d")
        return Site(tmp_path / f"{name}.d")

    return round_trip


@pytest.mark.parametrize("name", ["backup.tar.zst", "backup.tar.gz"])
def test_everything_comes_back_under_another_path(site, restored, name):
    site.add("main")
    site.add("old", days_old=40)
    site.imported().cleanup()
    site.write("../../../workspace/MEMORY.md", b"remember")
    copy = restored(name)
    assert contents(copy.state).keys() == {*contents(site.state), "restored-from-backup"}
    copy.ok("sessions", "restore", "--last")
    assert {key: copy.export(key) for key in copy.keys()} == site.lines
    site.fails("backup", "restore", site.state.with_name(name), saying="not an empty directory")


def test_it_is_consistent_while_another_connection_writes(site, restored):
    site.add("main", [])
    site.imported()
    started, stop = threading.Event(), threading.Event()

    def write():
        with open_at(site.location) as store:
            for number in range(1, 100_000):
                with store.transaction():
                    writing.append(store, MAIN, [message(f"m{number}", "x" * 2000)])
                    writing.patch(store, MAIN, {"inputTokens": number})
                started.set()
                if stop.is_set():
                    break

    writer = threading.Thread(target=write)
    writer.start()
    try:
        started.wait(10)
        copies = [restored(f"{number}.tar.zst") for number in range(3)]
    finally:
        stop.set()
        writer.join()
    for copy in copies:
        assert len(copy.export(MAIN)) - 1 == copy.rows()[0]["inputTokens"]


@pytest.mark.parametrize(
    "selector",
    [
        "state/agents/{agentId}/sessions/sessions.json",
        "far/{agentId}.json",
        "far/agents/main/sessions/sessions.json",
    ],
)
def test_a_restored_config_leads_to_the_copy_and_not_to_the_original(
    site, restored, tmp_path, selector
):
    site.configure(session={"store": f"{tmp_path}/{selector}"})
    index = tmp_path / selector.replace("{agentId}", "main")
    index.parent.mkdir(parents=True)
    index.write_bytes(encode({"agent:main:old": {"sessionId": "s", "updatedAt": 10**12}}))
    index.with_name("s.jsonl").write_bytes(joined(transcript("s", ["hello"])))
    site.imported().cleanup()
    copy = restored()
    copy.ok("sessions", "restore", "--last")
    assert (copy.export("old"), site.keys()) == (transcript("s", ["hello"]), [])


def test_damage_is_found_and_nothing_is_restored(site, tmp_path):
    site.add("main")
    path = tmp_path / "backup.tar.zst"
    site.imported().ok("backup", "create", "--output", path)
    data = path.read_bytes()
    for bad in (data[:-3], data[:200] + bytes([data[200] ^ 1]) + data[201:], b"", b"text"):
        path.write_bytes(bad)
        site.fails("backup", "verify", path, saying="damaged")
        site.fails("backup", "restore", path, "--target", tmp_path / "new", saying="damaged")
    assert sorted(each.name for each in tmp_path.iterdir()) == [path.name, "state"]


@pytest.mark.parametrize("name", ["state/../escaped", "state//etc/x", "state/unlisted"])
def test_a_member_that_does_not_belong_is_refused(site, tmp_path, name):
    manifest = {"version": 1, "createdAt": "", "files": {}}
    write_archive(tmp_path / "odd.tar.gz", {name: b"x"}, manifest)
    site.fails(
        "backup", "restore", tmp_path / "odd.tar.gz", "--target", tmp_path / "new", saying="damaged"
    )
    assert sorted(each.name for each in tmp_path.iterdir()) == ["odd.tar.gz", "state"]


@pytest.mark.parametrize("name", ["x.sqlite", "caf\udce9.txt", "caf\udce9.sqlite"])
def test_an_odd_file_is_taken_as_it_is(site, restored, name):
    site.write(f"../../../workspace/{name}", b"no database" * 100)
    (site.state / "link\udce9").symlink_to("workspace")
    assert contents(restored().state / "workspace") == {name: b"no database" * 100}


def test_an_outside_store_is_taken_with_the_transcripts_below_it(site, restored, tmp_path):
    far = tmp_path / "far"
    site.configure(session={"store": f"{far}/sessions.json"})
    (far / "sub").mkdir(parents=True)
    index = {MAIN: {"sessionId": "s", "updatedAt": 10**12, "sessionFile": f"{far}/sub/a.jsonl"}}
    (far / "sessions.json").write_bytes(encode(index))
    (far / "sub/a.jsonl").write_bytes(joined(transcript("s", ["hello"])))
    (far / "sub/unrelated.jsonl").write_bytes(b"{}")
    copy = restored()
    assert copy.export(MAIN) == transcript("s", ["hello"])
    assert not list(copy.state.rglob("unrelated.jsonl"))


@pytest.mark.parametrize("page", [0, 10])
def test_a_corrupt_database_is_taken_and_named(site, tmp_path, page):
    site.add("main")
    with site.imported().database.open("r+b") as file:
        file.seek(page * 4096)
        file.write(b"\xff" * 4096)
    site.fails("backup", "create", "--output", tmp_path / "b.tar.zst", saying=str(site.database))
    site.fails("backup", "verify", tmp_path / "b.tar.zst", saying=site.database.name)
    restore = site.ok("backup", "restore", tmp_path / "b.tar.zst", "--target", tmp_path / "new")
    assert site.database.name in restore.err


def test_a_damaged_pack_is_named_also_in_a_backup_whose_manifest_does_not(site, tmp_path):
    site.add("old", days_old=40)
    site.imported().cleanup()
    (pack,) = site.packs()
    data = pack.read_bytes()[:-1]
    name = str(pack.relative_to(site.state))
    manifest = {"version": 1, "createdAt": "", "files": {name: sha256(data).hexdigest()}}
    write_archive(tmp_path / "old.tar.gz", {f"state/{name}": data}, manifest)
    site.fails("backup", "verify", tmp_path / "old.tar.gz", saying=pack.name)


def test_files_may_vanish_shrink_and_grow_meanwhile(site, restored):
    site.add("main")
    workspace, stop = site.imported().state / "workspace", threading.Event()
    site.write("../../../workspace/MEMORY.md", b"remember")

    def churn():
        while not stop.is_set():
            (workspace / "drafts").mkdir()
            for name in ("drafts/a.txt", "drafts/b.sqlite", "log.txt"):
                (workspace / name).write_bytes(b"x" * 300_000)
            (workspace / "log.txt").write_bytes(b"x")
            shutil.rmtree(workspace / "drafts")

    writer = threading.Thread(target=churn)
    writer.start()
    try:
        for number in range(15):
            files.tree_size(str(workspace))
            copy = contents(restored(f"{number}.tar.zst").state / "workspace")
            assert copy.pop("MEMORY.md") == b"remember"
            assert not any(data.strip(b"x") for data in copy.values())
    finally:
        stop.set()
        writer.join()
