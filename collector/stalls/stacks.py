"""Which copies of user stacks a window's stalls need: as evidence, and as the frames of their steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stallscope.collector.core.events import join
from stallscope.collector.core.groups import among
from stallscope.collector.live.user_stacks import COPY, KEPT_AFTER_NS, Unwound, UserStacks
from stallscope.collector.privileged.inspection.records import Kind
from stallscope.collector.stalls.history import IS_MUTEX, STATE_BITS, History, Stay
from stallscope.collector.stalls.steps import Chain, Step
from stallscope.schemas.rows import Array
from stallscope.schemas.tables.sched import State
from stallscope.schemas.user_frames import Meaning, UserStack
from stallscope.schemas.waits import ON_CPU, Doing

MOST_SCREENED, MOST_SAMPLES = 64, 5  # threads in a window; copies of one that was computing
HELD_BACK = (Meaning.LOCK, Meaning.SAFEPOINT)
_MOST_SITES = 1 << 14
_QUIET_SWITCHES = 500  # a second
_RETRY_WITHIN_NS = 50 * 10**6


class StallStacks:
    def __init__(self, line: UserStacks) -> None:
        self._line, self._copies = line, np.zeros(0, COPY)
        self._unwound: dict[tuple[int, bool], Unwound | None] = {}
        # So an idle thread is unwound once, and not at each sleep. A frame is never named from this.
        self._meanings: dict[tuple[int, int], Meaning] = {}  # by pid and site

    def begin_window(self) -> None:
        self._copies, self._unwound = self._line.copies(), {}

    def end_window(self, history: History, switches: int, had_stalls: bool) -> int:
        """Keeps the recent copies, and that of each sleep that goes on. Returns the unwinder's failures."""
        old = self._copies[self._copies["time"] < history.end - KEPT_AFTER_NS]
        asleep = history.open_sleeps[among(history.open_sleeps["tid"], old["tid"])] if len(old) else old[:0]
        since = dict(asleep[["tid", "start"]].tolist()) if len(asleep) else {}
        listed = old[["serial", "tid", "time"]].tolist()
        unwanted = [serial for serial, tid, time in listed if time < since.get(tid, 2**63) - KEPT_AFTER_NS]
        was_busy = switches * 10**9 > _QUIET_SWITCHES * (history.end - history.newest.start)
        for key in list(self._meanings)[:-_MOST_SITES]:
            del self._meanings[key]
        return self._line.end_window(unwanted, was_busy, had_stalls)

    def _of(self, tid: int, running: bool, start: int, end: int) -> Array:
        copies = self._copies[self._copies["tid"] == tid]
        found: Array = copies[
            ((copies["kind"] == Kind.RUNNING.value) == running)
            & (copies["time"] >= start)
            & (copies["time"] <= end)
        ]
        return found

    def _during(self, sleep: Stay) -> Array:
        copies = self._of(sleep.tid, False, sleep.start, sleep.end)
        found: Array = copies[copies["syscall"] == sleep.syscall]
        return found

    def _unwind(self, serial: int, brief: bool = False) -> Unwound | None:
        if (serial, brief) not in self._unwound:
            (self._unwound[serial, brief],) = self._line.unwind([serial], brief)
        return self._unwound[serial, brief]

    @property
    def of_sleepers(self) -> Array:
        """The copies of threads that may have been idle."""
        found: Array = self._copies[self._copies["kind"] == Kind.ASLEEP.value]
        return found

    def meaning(self, serial: int, pid: int, site: int, may_unwind: bool) -> Meaning | None:
        if may_unwind and (unwound := self._unwind(serial, brief=True)):
            self._meanings[pid, site] = unwound.stack.shows()
        return self._meanings.get((pid, site))

    def shows(self, sleep: Stay) -> Meaning:
        """Another stack may have the same site, so only its own is evidence of a stall."""
        for serial, pid, site in self._during(sleep)[["serial", "pid", "site"]][-1:].tolist():
            known = self._meanings.get((pid, site))
            if known is not None and known not in HELD_BACK:
                return known
            if self._unwind(serial, brief=True):
                return self.meaning(serial, pid, site, True) or Meaning.NONE
        return Meaning.NONE

    def owner(self, history: History, sleep: Stay) -> int:
        """Of the lock that it waited for, if it has only timed out and tried again since."""
        since = history.sleeps(sleep.tid, sleep.start, history.end)
        copies = self._of(sleep.tid, False, sleep.start, 2**62)
        if not since or since[-1].end < history.end - _RETRY_WITHIN_NS or any(each.waker for each in since):
            return 0
        is_there = len(copies) and (copies["site"] == copies["site"][0]).all()
        return found.owner if is_there and (found := self._unwind(int(copies["serial"][-1]))) else 0

    def lock_waits(self, history: History, threshold_ns: int) -> Iterator[Stay]:
        """The long sleeps on a futex that only their stacks tell from idleness."""
        calls = history.call_numbers(["futex"])
        copies = self.of_sleepers
        copies = copies[among(copies["syscall"], calls)]
        if not len(copies):
            return
        sleeps = join([history.newest.sleeps, history.open_sleeps])
        sleeps = sleeps[sleeps["bits"] & (STATE_BITS | IS_MUTEX) == State.SLEEP.value]
        sleeps = sleeps[(sleeps["end"] - sleeps["start"] >= threshold_ns) & among(sleeps["syscall"], calls)]
        listed = copies[among(copies["tid"], sleeps["tid"])][["tid", "pid", "site"]].tolist()[::-1]
        known = [(tid, self._meanings.get((pid, site))) for tid, pid, site in listed]
        tids = [tid for tid, meaning in known if meaning in HELD_BACK]
        tids += [tid for tid, meaning in known if meaning is None]
        for tid in list(dict.fromkeys(tids))[:MOST_SCREENED]:
            met = copies[copies["tid"] == tid][["time", "serial", "pid", "site"]].tolist()
            for sleep in history.sleeps(tid, history.newest.start, history.end):
                is_long = sleep.end - sleep.start >= threshold_ns and sleep.syscall in calls
                during = [copy for time, *copy in met if sleep.start <= time <= sleep.end] if is_long else []
                # A site that has shown a lock is enough here. The one sleep that is judged is then unwound.
                for serial, pid, site in during[-1:]:
                    if self.meaning(serial, pid, site, (pid, site) not in self._meanings) in HELD_BACK:
                        yield sleep

    def with_frames(self, history: History, chain: Chain, start: int, end: int, earlier: Chain) -> Chain:
        """Of a wait from start to end. `earlier` is what its stall had so far, whose copies may be gone."""
        had = {(step.thread.tid, step.doing in ON_CPU, step.syscall): step.stack for step in earlier}
        took_cpu = len(chain) > 1 and chain[-2].doing is Doing.STARVED
        return [
            replace(
                step,
                stack=self._stack(history, step, start, end, took_cpu)
                or had.get((step.thread.tid, step.doing in ON_CPU, step.syscall))
                or step.stack,
            )
            for step in chain
        ]

    def _stack(self, history: History, step: Step, start: int, end: int, took_cpu: bool) -> UserStack:
        tid = step.thread.tid
        if (
            not tid
            or step.doing in (Doing.DEADLOCKED, Doing.UNKNOWN)
            or (step.doing is Doing.CAUSING and not step.percent)
        ):
            return UserStack()
        samples = self._of(tid, True, start, end)
        if step.doing in ON_CPU or (step.doing is Doing.CAUSING and (took_cpu or len(samples))):
            return self._commonest(samples)
        # The longest of its sleeps that has a copy; in an episode of short ones, any that were met.
        sleeps = history.sleeps(tid, start, end)
        sleeps = [sleep for sleep in sleeps if step.syscall in ("", history.call(sleep.syscall))]
        sleeps.sort(key=lambda sleep: max(sleep.start, start) - min(sleep.end, end))
        main = [sleep for sleep in sleeps if sleep.start == step.since] or sleeps
        if main and 2 * (min(main[0].end, end) - max(main[0].start, start)) >= end - start:
            return self._commonest(self._during(main[0])[-1:])
        met = self._of(tid, False, start, end)
        met = met[among(met["syscall"], history.call_numbers([step.syscall]))] if step.syscall else met
        return self._commonest(
            self._during(main[0])[-1:] if main and step.since else met[:0]
        ) or self._commonest(met)

    def _commonest(self, copies: Array) -> UserStack:
        """Of a few of them, one that is in the function that most are in."""
        serials = copies["serial"][:: -(-len(copies) // MOST_SAMPLES) or 1].tolist()
        stacks = [found.stack for found in map(self._unwind, serials) if found]
        counts = Counter(stack.function() for stack in stacks)
        return max(stacks, key=lambda stack: counts[stack.function()], default=UserStack())
