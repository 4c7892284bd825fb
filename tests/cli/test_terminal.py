"""What only a person at a terminal meets: progress, completion and hints."""

import os
import pty
import re
import select
import subprocess
import sys
import termios
from contextlib import redirect_stderr, suppress
from io import StringIO
from pathlib import Path

import pytest

import openclaw
from openclaw.cli.progress import ProgressBar
from tests.serving import serving


def read_until(screen, wanted=None):
    """Until the text shows, or the other end is closed."""
    shown = b""
    with suppress(OSError):
        while not (wanted and wanted.encode() in shown):
            assert select.select([screen], [], [], 20)[0], shown
            shown += os.read(screen, 65536)
    return shown.decode()


def on_terminal(site, *arguments, stream="stderr", columns=80):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    with site.spawn(*arguments, **{stream: terminal}) as process:
        os.close(terminal)
        shown = read_until(screen)
    os.close(screen)
    assert process.returncode == 0, shown
    return shown


def percents(shown, label):
    return [int(each) for each in re.findall(rf"{label}[^\r]*? (\d+)%", shown)]


@pytest.fixture
def filled(site):
    for number in range(130):
        site.add(f"hook:{number}", days_old=40)
    return site.imported()


def test_long_work_shows_how_far_it_is(filled, tmp_path):
    backup = tmp_path / "backup.tar.zst"
    with openclaw.open(filled.state) as sessions:  # Less than this is searched without indexing.
        sessions.append("main", {"role": "user", "content": "word " * 200_000})
    for label, *arguments in [
        ("Indexing", "sessions", "search", "hook"),
        ("Exporting", "sessions", "export", "--match", "*"),
        ("Exporting", "sessions", "export", "--format", "legacy", "--output", tmp_path / "node"),
        ("Copying", "sessions", "copy", "--to", tmp_path / "copy/sessions.json"),
        ("Backing up", "backup", "create", "--output", backup),
        ("Verifying", "backup", "verify", backup),
        ("Restoring", "backup", "restore", backup, "--target", tmp_path / "restored"),
        ("Cleaning", "sessions", "cleanup"),
        ("Restoring", "sessions", "restore", "--last"),
        ("Erasing", "sessions", "purge", "hook:1", "--yes"),
    ]:
        steps = percents(on_terminal(filled, *arguments), label)
        assert (steps[0], steps[-1], steps) == (0, 100, sorted(steps)), arguments
        if label in ("Exporting", "Backing up", "Erasing") or "--last" in arguments:
            assert len(set(steps)) > 2, arguments
    assert filled.cleanup() and filled.ok("sessions", "restore", "--last").err == ""


def test_so_does_work_that_a_gateway_does(filled):
    filled.retain(mode="warn")
    with serving(filled):
        for label, *arguments in [
            ("Cleaning", "cleanup", "--enforce"),
            ("Restoring", "restore", "--last"),
            ("Erasing", "purge", "hook:1", "--yes"),
        ]:
            assert percents(on_terminal(filled, "sessions", *arguments), label)[-1] == 100
    assert len(filled.keys()) == 129


def test_a_watched_bar_follows_the_reports_and_never_goes_back():
    screen = StringIO()
    screen.isatty = lambda: True
    with redirect_stderr(screen), pytest.raises(KeyError), ProgressBar() as bar:
        for done, total in [(0, 0), (51, 100), (1, 100), (76, 100)]:
            bar.set_progress("Job", done, total)
        raise KeyError
    assert sorted(set(percents(screen.getvalue(), "Job"))) == [0, 50, 75]


def test_tab_completes_in_bash(tmp_path):
    screen, terminal = pty.openpty()
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "TERM": "dumb"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(
        ["bash", "--norc", "-i"],
        env=os.environ | env,
        cwd=tmp_path,
        start_new_session=True,
        **streams,
    ) as bash:
        try:
            os.write(screen, b'eval "$(openclaw completion bash)"; echo $((6 * 7))done\n')
            read_until(screen, "42done")
            os.write(screen, b"openclaw ses\texport --for\tmark\t")
            assert "openclaw sessions export --format markdown" in read_until(screen, "markdown")
        finally:
            bash.kill()
    os.close(terminal)
    os.close(screen)


@pytest.mark.parametrize(
    ("shell", "line"), [("zsh", "#compdef openclaw"), ("fish", "--command openclaw")]
)
def test_other_shells_get_their_scripts(site, shell, line):
    assert line in site.ok("completion", shell).out


@pytest.mark.parametrize("columns", [60, 80, 200])
def test_a_terminal_gets_whole_keys_and_labels_within_its_width(site, columns):
    keys = [
        site.add("telegram:group:-1001234567890:topic:42", label="Family trip", totalTokens=5),
        site.add("main", label="磁盘" * 12, pinnedAt=1),
        site.add("hook:x"),
    ]
    lines = on_terminal(site, "sessions", stream="stdout", columns=columns).splitlines()[2:]
    shown = " ".join(lines)
    assert set(keys) | {"Family", "磁盘" * 12, "pinned"} <= set(shown.split())
    assert all(len(line) + line.count("磁") + line.count("盘") <= columns for line in lines)
    assert ("Model" in shown, "Runtime" in shown) == (columns == 200, False)
    assert "Runtime" in site.ok("sessions").out


def test_a_cleanup_s_tables_have_whole_keys_on_a_terminal(site):
    key = site.add("telegram:direct:1234567890", days_old=40)
    preview = on_terminal(site.imported(), "sessions", "cleanup", "--dry-run", stream="stdout")
    site.cleanup()
    removed = on_terminal(site, "sessions", "restore", "--list", stream="stdout")
    for shown in (preview, removed):
        [line] = [line for line in shown.splitlines() if key in line]
        assert len(line) <= 80


def test_a_mistaken_command_is_answered_with_the_right_one(site, tmp_path):
    site.fails("search", "x", saying="try `openclaw sessions search`")
    site.fails("sessions", "claenup", saying="try `openclaw sessions cleanup`")
    site.fails("xyzzy", saying="No such command")
    site.configure()
    site.ok("backup", "create", "--output", tmp_path / "b.tar.zst")
    site.fails("backup", "restore", tmp_path / "b.tar.zst", saying="give --target DIR")
