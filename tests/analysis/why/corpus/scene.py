"""Plays scenes: real programs, with and without a fault.

A scene is a generator that takes a `Stage`. It starts and warms up its servers, runs its loads inside
`with stage.act() as act`, and yields `act.healthy(...)` and `act.stalled(...)`.

Every scene is set up before any act begins, and no server stops until the last act is over. In between,
each scene that is `alone` has a turn, and all the others share one.
"""

import os
import signal
import subprocess
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.analysis.why.corpus.case import Case, Played
from tests.servers import command

PROGRAMS = Path(__file__).with_name("programs")
ON_DISK = "/var/tmp"  # /tmp may be in memory
_CPUS = sorted(os.sched_getaffinity(0))
# Scenes that share a turn are kept off BUSY_CPU, so that one of them may use it for bursts.
QUIET_CPU, BUSY_CPU = _CPUS[0], _CPUS[-1]
_PATIENCE_S = 120
# Programs that all started at once would really wait for a CPU. So scenes that share a turn enter one by
# one, and those that wait for the same edge of a window leave it one by one.
_ENTRY_GAP_NS = 2 * 10**9
_EDGE_GAP_NS, _EDGE_PLACES = 150 * 10**6, 6


@dataclass(frozen=True)
class Scene:
    name: str
    script: Callable
    faults: tuple[str, ...]
    healthy: tuple[str, ...]
    alone: bool

    @property
    def cases(self):
        return (*self.faults, *self.healthy)


def scene(*, faults=None, healthy=None, alone=False):
    """Declares the cases that it yields: by default NAME and NAME:twin. Hogs must be `alone`."""

    def declare(script):
        name = script.__name__
        if faults is None and healthy is None:
            return Scene(name, script, (name,), (f"{name}:twin",), alone)
        return Scene(name, script, tuple(faults or ()), tuple(healthy or ()), alone)

    return declare


def on(cpu, nice=0):
    """The words to put before a command."""
    return ["taskset", "--cpu-list", str(cpu), "nice", "-n", str(nice)]


def python(name):
    return ["/usr/bin/python3", "-I", "-S", "-u", PROGRAMS / name]


def family(pid):
    """A process and its children."""
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def output(process):
    """What it prints from now until it ends, as it must, without an error."""
    printed, _ = process.communicate(timeout=_PATIENCE_S)
    assert process.returncode == 0, f"{process.args} ended with {process.returncode}: {printed}"
    return printed


def tell(process, line):
    print(line, file=process.stdin, flush=True)


def _sleep_until(time_ns):
    time.sleep(max(0, time_ns - time.time_ns()) / 1e9)


class _Owner(ExitStack):
    def start(self, *words, **options):
        """A process with pipes for its input and output. It and its children end with their owner."""
        defaults = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        if not options.get("start_new_session"):
            defaults["process_group"] = 0  # a session would be an autogroup, between which nice is nothing
        process = self.enter_context(subprocess.Popen(command(*words), **defaults | options))
        self.callback(self._end, process)
        return process

    @staticmethod
    def _end(process):
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Act(_Owner):
    """A span of time, and the processes that live only in it. Its cases are made once it is over."""

    since: int
    until: int

    def hog(self, cpu, nice=0, **options):
        return self.start(*on(cpu, nice), "gzip", "-cf", "/dev/urandom", stdout=subprocess.DEVNULL, **options)

    def healthy(self, name, **victim):
        return Case(name, victim, self.since, self.until)

    def stalled(self, name, culprit, delay, **victim):
        return Case(name, victim, self.since, self.until, culprit, delay)


class Stage(_Owner):
    """One scene's folder and servers, and the thread that plays it."""

    def __init__(self, scene, window_ns, played):
        super().__init__()
        self.scene, self._window_ns, self._played = scene, window_ns, played
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=ON_DISK))).resolve()
        self.free_from = 0  # when the next act may begin
        self.place = 0  # among the scenes of its turn
        self.is_set_up, self.has_turn = threading.Event(), threading.Event()
        self.thread = threading.Thread(target=self._play, daemon=True)

    @contextmanager
    def act(self, *, whole_windows=False):
        """`why` rounds a range to windows, so a victim that outlives the act needs `whole_windows`.

        The act then begins within 1 s of a window's edge, and the rest of its last window is left empty.
        """
        self.is_set_up.set()
        self.has_turn.wait()
        step = self._window_ns if whole_windows else 1
        stagger = self.place % _EDGE_PLACES * _EDGE_GAP_NS % step
        _sleep_until(self.free_from + -self.free_from % step + stagger)
        with Act() as act:
            self.callback(act.close)  # in case the play is interrupted
            act.since = time.time_ns()
            yield act
            act.until = time.time_ns()
        now = time.time_ns()
        self.free_from = now + -now % step

    def _play(self):
        if not self.scene.alone:
            os.sched_setaffinity(0, _CPUS[:-1])  # of this thread, and so of all that it starts
        failure = "The scene did not yield this case"
        try:
            for case in self.scene.script(self):
                assert case.name in (self.scene.faults if case.culprit else self.scene.healthy), case.name
                self._played.cases[case.name] = case
        except Exception:
            failure = traceback.format_exc()
        finally:
            self._played.failures.update(
                {name: failure for name in self.scene.cases if name not in self._played.cases}
            )
            self.is_set_up.set()


def perform(scenes, window_ns, wait_for_rows):
    """`wait_for_rows` returns once a time has been recorded. Until then a server's memory may be needed."""
    assert QUIET_CPU != BUSY_CPU, "the scenes need two CPUs"
    played = Played()
    with ExitStack() as stack:
        stages = [stack.enter_context(Stage(scene, window_ns, played)) for scene in scenes]
        for stage in stages:
            stage.thread.start()
        for stage in stages:
            stage.is_set_up.wait()
        os.sync()  # or what the set-up wrote would be written back during some act
        free_from = time.time_ns()
        turns = [[stage] for stage in stages if stage.scene.alone]
        turns.append([stage for stage in stages if not stage.scene.alone])
        for turn in filter(None, turns):
            for place, stage in enumerate(turn):
                stage.place, stage.free_from = place, free_from + place * _ENTRY_GAP_NS
                stage.has_turn.set()
            for stage in turn:
                stage.thread.join()
            free_from = max(time.time_ns(), *(stage.free_from for stage in turn))
        _sleep_until(free_from)
        wait_for_rows(max((case.until for case in played.cases.values()), default=0))
    return played
