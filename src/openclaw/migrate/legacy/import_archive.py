"""Where legacy files go after an import: a directory for each run, with the names they had."""

import os
import shutil
from collections.abc import Callable, Container
from itertools import chain

from openclaw import files
from openclaw.config.paths import Location
from openclaw.migrate.findings import Findings
from openclaw.migrate.legacy import file_names
from openclaw.migrate.legacy.leftovers import has_directory_alone

# This file lies beside a run's directory while files are moved. It holds the import's start time.
_UNFINISHED = ".unfinished"


def runs(location: Location) -> list[str]:
    """The directories of all runs, newest first."""
    entries = files.scan(location.import_archive)
    return sorted((e.path for e in entries if e.is_dir(follow_symlinks=False)), reverse=True)


def unfinished_runs(location: Location) -> list[str]:
    return [run for run in runs(location) if os.path.exists(run + _UNFINISHED)]


def begin(location: Location, run_id: str, began_ns: int) -> str:
    """Record that everything written before a time is in the store, and may be moved."""
    run = f"{location.import_archive}/{run_id}"
    files.make_directory(run)
    with files.publish(run + _UNFINISHED) as marker:
        marker.write(b"%d" % began_ns)
    return run


def finish(location: Location, run: str, moved: Callable[[str], None], used: Container[str]) -> int:
    """Move the files, and count those left because they changed after the import began."""
    with open(run + _UNFINISHED, "rb") as marker:
        began_ns = int(marker.read())
    index_name = os.path.basename(location.index)
    takes_strays = has_directory_alone(location)
    changed = 0

    def move(name: str) -> None:
        nonlocal changed
        if os.lstat(name, dir_fd=source).st_ctime_ns > began_ns:
            changed += 1
        else:
            os.rename(name, name, src_dir_fd=source, dst_dir_fd=target)
            moved(name)

    with files.opened(location.directory) as source, files.opened(run) as target:
        # The index moves first, so that no later run reads it and finds its transcripts missing.
        if os.path.lexists(location.index):
            move(index_name)
            files.sync(location.directory)
        if not changed:
            for entry in files.scan(location.directory):
                name = entry.name
                if file_names.is_session_file(name):
                    is_ours = (
                        takes_strays or file_names.stem_of(name) + file_names.TRANSCRIPT in used
                    )
                else:
                    is_ours = file_names.is_index_copy(index_name, name)
                if is_ours and not entry.is_dir(follow_symlinks=False):
                    move(name)
    files.sync(run)
    files.sync(location.directory)
    files.remove(run + _UNFINISHED)
    return changed


def discard(run: str) -> None:
    files.remove(run + _UNFINISHED)
    shutil.rmtree(run)


def move_back(location: Location, run: str, findings: Findings) -> int:
    """Return the files of a run wherever their path is free, and count them."""
    files.remove(run + _UNFINISHED)
    files.make_directory(location.directory)
    index_name, count = os.path.basename(location.index), 0
    others = (entry.name for entry in files.scan(run) if entry.name != index_name)
    index = [index_name] if os.path.lexists(f"{run}/{index_name}") else []
    for name in chain(others, index):
        if os.path.lexists(f"{location.directory}/{name}"):
            findings.add("restore_conflict", f"{run}/{name} stays there: its old path is taken")
        else:
            os.rename(f"{run}/{name}", f"{location.directory}/{name}")
            count += 1
    files.sync(location.directory)
    if not any(files.scan(run)):
        os.rmdir(run)
    return count
