"""What scripts are made of: flock, sqlite3, and the shell itself."""

import os
import re
import time

from tests import servers
from tests.analysis.why.corpus.case import Culprit, Delay
from tests.analysis.why.corpus.scene import family, output, scene, tell
from tests.tracing import wait_until


def _holder_of(path, name, process):
    path = re.escape(str(path))
    return Culprit(
        name, ["lock"], [process.pid], resource_kinds=["file_lock"], resource=path, words=[path, name]
    )


@scene()
def flock(stage):
    lock = stage.folder / "job.lock"

    def job(act):
        started = time.monotonic()
        process = act.start("flock", lock, "sleep", 1)
        output(process)
        return [process.pid], time.monotonic() - started

    with stage.act() as act:
        pids, usual = job(act)
    yield act.healthy("flock:twin", pids=pids)

    with stage.act() as act:
        holder = act.start("flock", lock, "sleep", 6)
        wait_until(lambda: family(holder.pid)[1:], "the holder to take the lock")
        pids, took = job(act)
    yield act.stalled("flock", _holder_of(lock, "flock", holder), Delay(usual, took, at_least=5), pids=pids)


@scene()
def sqlite(stage):
    """A writer with a busy timeout polls for the lock, while another leaves its transaction open."""
    database = stage.folder / "orders.db"
    servers.run("sqlite3", database, "CREATE TABLE orders (item)")
    shell = ["sqlite3", "-bail", "-cmd", ".timeout 20000", "-cmd", "PRAGMA synchronous = OFF", database]

    def write(act, open_seconds):
        writer, other = act.start(*shell), act.start(*shell)
        tell(writer, ".timer on")
        for order in range(30):
            if order == 15:
                tell(other, "BEGIN IMMEDIATE; INSERT INTO orders VALUES ('bulk'); SELECT 'locked';")
                other.stdout.readline()
                if not open_seconds:
                    tell(other, "COMMIT;")
            tell(writer, f"INSERT INTO orders VALUES ({order});")
            if order == 15 and open_seconds:
                time.sleep(open_seconds)
                tell(other, "COMMIT;")
            time.sleep(0.1)
        longest = max(map(float, re.findall(r"real (\S+)", output(writer))))
        output(other)
        return writer, other, longest

    with stage.act() as act:
        writer, _, usual = write(act, 0)
    yield act.healthy("sqlite:twin", pids=[writer.pid])

    with stage.act() as act:
        writer, holder, longest = write(act, 4)
    culprit = _holder_of(database, "sqlite3", holder)
    yield act.stalled("sqlite", culprit, Delay(usual, longest, at_least=3), pids=[writer.pid])


@scene(healthy=["timer_loop", "shell_prompt"])
def idle_tools(stage):
    """`vmstat 1`, and a shell on a terminal, whose user types a command and then stops."""
    keyboard, terminal = os.openpty()
    stage.callback(os.close, keyboard)
    stage.callback(os.close, terminal)
    on_terminal = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    environment = os.environ | {"HISTFILE": ""}
    bash = stage.start("bash", "--norc", "-i", start_new_session=True, env=environment, **on_terminal)
    vmstat = stage.start("vmstat", 1)
    with stage.act(whole_windows=True) as act:
        for key in "echo $((6 * 7))\n":
            os.write(keyboard, key.encode())
            time.sleep(0.1)
        time.sleep(7)
        assert b"42" in os.read(keyboard, 4096)
    yield act.healthy("timer_loop", pids=[vmstat.pid])
    yield act.healthy("shell_prompt", pids=[bash.pid])


@scene(healthy=["parent_in_wait"], alone=True)
def parent_in_wait(stage):
    with stage.act() as act:
        parent = act.start("sh", "-ec", "head -c 60M /dev/urandom | gzip >/dev/null; echo done")
        output(parent)
    yield act.healthy("parent_in_wait", pids=[parent.pid])
