"""Workloads that report the kernel's own counters for themselves. Standard library only: guests run it too.

`python workloads.py NAME` prints one JSON object.
"""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

HOSTILE_NAMES = [
    b"a b'c\"d",
    b"new\nline",
    b"<script>",
    b"=1+1",
    b"[red]x",
    b"\x1b[31mesc",
    "éééééééé".encode()[:15],
]


def name_myself(name):
    ctypes.CDLL(None).prctl(15, name if isinstance(name, bytes) else name.encode())


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def fork(name, work):
    if pid := os.fork():
        return pid
    try:
        name_myself(name)
        work()
    finally:
        os._exit(0)


def counters_at_exit(pid):
    """A zombie's counters are final."""
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    time.sleep(0.05)  # its last switch follows the signal
    on_cpu, wait, _ = map(int, Path(f"/proc/{pid}/schedstat").read_text().split())
    lines = Path(f"/proc/{pid}/sched").read_text().splitlines()[2:]
    sched = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    os.waitpid(pid, 0)
    counts = {"migrations": int(sched["se.nr_migrations"]), "switches": int(sched["nr_switches"])}
    return {"pid": pid, "on_cpu_ns": on_cpu, "wait_ns": wait, **counts}


def timer_interrupts():
    heading, *lines = map(str.split, Path("/proc/interrupts").read_text().splitlines())
    (line,) = (words for words in lines if words[0] == "LOC:" or words[-1] == "arch_timer")
    return time.time_ns(), sum(map(int, line[1 : 1 + len(heading)]))


def contend():
    """Two spinners share one CPU, and then a third thread is made to hop between two."""
    cpus = sorted(os.sched_getaffinity(0))[-2:]

    def hop():
        for turn in range(40):
            os.sched_setaffinity(0, {cpus[turn % 2]})
            spin(0.003)

    before = timer_interrupts()
    os.sched_setaffinity(0, {cpus[1]})
    pids = {name: fork(name, lambda: spin(2)) for name in ("victim", "hog")}
    os.sched_setaffinity(0, {cpus[0]})
    found = {name: counters_at_exit(pid) for name, pid in pids.items()}
    found["hopper"] = counters_at_exit(fork("hopper", hop))
    return {**found, "timer": [before, timer_interrupts()]}


def contend_apart():
    """With all other threads on the first CPU. Only for guests, since it moves them.

    The kernel ends a preempted thread's run at the wake-up, and we at the switch. An emulated CPU can lose
    its turn for 2 ms between the two.
    """
    moved = {}
    for task in Path("/proc").glob("[0-9]*/task/*"):
        if (tid := int(task.name)) != os.getpid():
            with suppress(OSError):  # it has exited, or the kernel binds it to a CPU
                moved[tid] = os.sched_getaffinity(tid)
                os.sched_setaffinity(tid, {0})
    found = contend()
    for tid, cpus in moved.items():
        with suppress(OSError):
            os.sched_setaffinity(tid, cpus)
    return found


def starve():
    """A hog takes nearly all of a victim's CPU."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    pids = {
        "victim": fork("starved", lambda: spin(2)),
        "hog": fork("glutton", lambda: (os.nice(-15), spin(2))),
    }
    for pid in pids.values():
        os.waitpid(pid, 0)
    return pids


def throttle():
    """A spinner with a fifth of a CPU. Only for guests, since it makes a cgroup."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+cpu")
    group = Path("/sys/fs/cgroup/limited.scope")
    group.mkdir()
    (group / "cpu.max").write_text("20000 100000")
    found = counters_at_exit(fork("limited", lambda: ((group / "cgroup.procs").write_text("0"), spin(2))))
    stat = dict(map(str.split, (group / "cpu.stat").read_text().splitlines()))
    group.rmdir()
    return {**found, "throttled_ns": int(stat["throttled_usec"]) * 1000}


def lifecycle():
    """A stopped process, an exec from a second thread, hostile names, and wake-ups."""

    def exec_from_a_thread():
        def run():
            name_myself("before-exec")
            spin(0.1)
            os.execv("/bin/sleep", ["sleep", "0.1"])

        threading.Thread(target=run).start()
        time.sleep(60)

    stopped = fork("stopped", lambda: os.kill(os.getpid(), signal.SIGSTOP))
    os.waitpid(stopped, os.WUNTRACED)
    execer = fork("old-leader", exec_from_a_thread)
    named = [fork(name, lambda: spin(0.01)) for name in HOSTILE_NAMES]
    for pid in (execer, *named):
        os.waitpid(pid, 0)
    os.kill(stopped, signal.SIGCONT)
    os.waitpid(stopped, 0)
    return {"stopped": stopped, "execer": execer, "named": named, "woken": wake_here_and_there()}


def wake_here_and_there():
    """Returns two readers of pipes. `writer` wakes one on its own CPU, and one on an idle CPU."""
    cpus, pipes = sorted(os.sched_getaffinity(0))[-2:], [os.pipe(), os.pipe()]

    def read(cpu, pipe):
        os.sched_setaffinity(0, {cpu})
        for _ in range(20):
            os.read(pipe[0], 1)

    def write():
        os.sched_setaffinity(0, {cpus[0]})
        for _, end in pipes * 20:
            time.sleep(0.005)
            os.write(end, b"x")

    readers = [fork("reader", lambda each=each: read(*each)) for each in zip(cpus, pipes, strict=True)]
    for pid in (fork("writer", write), *readers):
        os.waitpid(pid, 0)
    return readers


if __name__ == "__main__":
    workloads = {each.__name__: each for each in (contend, contend_apart, starve, throttle, lifecycle)}
    print(json.dumps(workloads[sys.argv[1]]()))
