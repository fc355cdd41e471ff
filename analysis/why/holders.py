"""Who held a CPU during given waits and runs, from the detail."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from stallscope.analysis.shared.result import Row
from stallscope.analysis.why import blame
from stallscope.analysis.why.blame import Blame
from stallscope.analysis.why.detail import INTERRUPTS, KNOWN_CPUS, RUNS, Detail, Stretch, overlap


class Claim(NamedTuple):
    """A part of a wait or of a run, in the lane of its CPU."""

    stretch: Stretch
    piece: Row


class Holders:
    def __init__(self, detail: Detail, claims: Sequence[Claim]) -> None:
        waits = [claim.stretch for claim in claims if claim.piece["state"] == "wait"]
        self._runs = detail.load(RUNS, waits)
        self._known = detail.load(KNOWN_CPUS, waits)
        self._interrupts = detail.load(INTERRUPTS, (claim.stretch for claim in claims))

    def shares(self, claim: Claim) -> Counter[Blame]:
        """They sum to the claim's length."""
        is_wait = claim.piece["state"] == "wait"
        shares = self._of_wait(claim) if is_wait else self._of_run(claim)
        shares[blame.UNKNOWN if is_wait else blame.RUNNING] += (
            claim.stretch.end - claim.stretch.start - shares.total()
        )
        return +shares

    def _of_run(self, claim: Claim) -> Counter[Blame]:
        shares: Counter[Blame] = Counter()
        # The thread's own figure is the limit: a softirq in ksoftirqd has a row, but is that thread's run.
        left = min(claim.piece["irq_ns"], claim.stretch.end - claim.stretch.start)
        for row in self._interrupts.overlapping(claim.stretch):
            ns = min(left, _own_time(row, claim.stretch))
            shares[Blame(row["kind"], row["name"])] += ns
            left -= ns
        return shares

    def _of_wait(self, claim: Claim) -> Counter[Blame]:
        stretch, shares = claim.stretch, Counter[Blame]()
        held: Counter[int] = Counter()  # by thread; 0 is the idle task
        tasks = {0: blame.WAKEUP if self._runs.complete else blame.UNKNOWN}
        for row in self._runs.overlapping(stretch):
            held[row["thread"]] += overlap(row, stretch.start, stretch.end)
            own = row["pid"] != 0 and row["pid"] == claim.piece["pid"]
            tasks[row["thread"]] = Blame(
                "task", row["comm"], row["cgroup"] or None, own, row["pid"] or None, row["tid"]
            )
        known = sum(overlap(row, stretch.start, stretch.end) for row in self._known.overlapping(stretch))
        held[0] = max(0, known - held.total())
        for row in self._interrupts.overlapping(stretch):
            ns = min(held[row["thread"]], _own_time(row, stretch))
            shares[Blame(row["kind"], row["name"])] += ns
            held[row["thread"]] -= ns
        for thread, task in tasks.items():
            shares[task] += held[thread]
        return shares


def _own_time(interrupt: Row, stretch: Stretch) -> int:
    length = max(1, interrupt["end"] - interrupt["start"])
    return int(overlap(interrupt, stretch.start, stretch.end) * (length - interrupt["nested_ns"]) // length)
