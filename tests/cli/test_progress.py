"""The line that a slow report shows, on a real terminal. A query goes on only once the test has seen it."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.analysis.synthetic import Run, S, stored, thread

HELD_REPORT = """
import sys
from stallscope.analysis.shared.report import Report
from stallscope.cli.main import main
from stallscope.common import progress
from stallscope.common.text import warn

def held(report, store, request, run=Report.run):
    store.query("SELECT 1")
    sys.stdin.readline()
    warn(["[red] meanwhile"])
    return run(report, store, request)

progress.QUIET_FOR_S, Report.run = float(sys.argv.pop(1)), held
main()
"""
LINE = r"Querying the store \(\d+ s so far, \d+ quer\w+ done\)"


@pytest.fixture(scope="module")
def location(tmp_path_factory):
    run = Run("db1").window(0, thread_windows=[thread(1, "db", run_ns=S)])
    with stored(tmp_path_factory.mktemp("progress"), [run]) as store:
        return store.location


def command(location, quiet_s, *arguments):
    return [sys.executable, "-c", HELD_REPORT, str(quiet_s), *arguments, "--store", location]


def on_terminal(arguments, until="", interrupt=False):
    """The status, and all that was written. The report is held until the pattern has appeared."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "STALLSCOPE_INSPECT": f"pid:{os.getpid()}"}
    arguments = ["env", "--default-signal=INT", *arguments]  # a shell's background job ignores it
    with (
        open(ours, "rb", buffering=0) as terminal,
        subprocess.Popen(
            arguments, stdin=subprocess.PIPE, stdout=theirs, stderr=theirs, env=environment
        ) as child,
    ):
        os.close(theirs)
        written = b""
        while not re.search(until.encode(), written):
            written += terminal.read(4096)
        if interrupt:
            child.send_signal(signal.SIGINT)
        else:
            child.stdin.close()
        with suppress(OSError):  # how a terminal ends
            while more := terminal.read(4096):
                written += more
    return child.returncode, written.decode()


def screen(written):
    """The text that stays in view."""
    lines, row, column = [""], 0, 0
    for piece in re.findall(r"\x1b\[[?\d]*\w|.", written, re.DOTALL):
        if piece == "\r":
            column = 0
        elif piece in ("\n", "\x1b[1A"):
            row += 1 if piece == "\n" else -1
            lines.append("")
        elif piece == "\x1b[2K":
            lines[row] = ""
        elif len(piece) == 1:
            lines[row] = lines[row][:column].ljust(column) + piece + lines[row][column + 1 :]
            column += 1
    return "\n".join(lines).rstrip("\n")


@pytest.mark.parametrize("filters", [(), ("--comm", "absent")], ids=["result", "error"])
def test_the_line_leaves_the_screen_as_a_quick_report_does(location, filters):
    quick_status, quick = on_terminal(command(location, 3600, "thieves", *filters))
    status, slow = on_terminal(command(location, 0, "thieves", *filters), until=LINE)
    assert "\x1b" not in quick and "warning: [red] meanwhile" in quick
    assert (status, screen(slow)) == (quick_status, screen(quick))


@pytest.mark.parametrize(("arguments", "status"), [(["thieves"], 130), (["rds", "--watch"], 0)])
def test_ctrl_c_erases_it(location, arguments, status):
    ended, written = on_terminal(command(location, 0, *arguments), until=LINE, interrupt=True)
    assert (ended, screen(written)) == (status, "")


def test_there_is_none_without_a_terminal(location):
    done = subprocess.run(
        command(location, 0, "thieves"), input="", capture_output=True, text=True, check=True
    )
    assert done.stderr == "warning: [red] meanwhile\n"


@pytest.mark.kernel
def test_live_counts_down():
    arguments = [sys.executable, "-m", "stallscope", "irqs", "--live", "1h"]
    status, written = on_terminal(arguments, until=r"Tracing \(3\d+ s left", interrupt=True)
    assert status == 0 and "so far" not in screen(written)
    assert screen(written).startswith("Tracing for 3600 s; Ctrl-C ends it early\n")
