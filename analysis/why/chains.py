"""Follows wake-ups to the root: while A slept until B woke it, A's time went wherever B's did.

All stalls are followed together, one level of wakers at a time, so the number of queries depends only
on the depth.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from stallscope.analysis.shared.result import Row
from stallscope.analysis.why import blame
from stallscope.analysis.why.blame import Blame, Chain, Step
from stallscope.analysis.why.detail import Detail, Loaded, Span, overlap
from stallscope.analysis.why.holders import CpuHolders, CpuSpan
from stallscope.analysis.why.queries import SQL
from stallscope.schemas.waits import NAPS

MOST_WAKERS = 6  # in one chain
MOST_FOLLOWED = 2000  # sleeps at each level; the longest are
MOST_CPU_SPANS = 10_000  # waits and interrupted runs whose holders are looked up; the longest are
_FLUSH_BARRIER = "wq_barrier_func"
_WAKEUP_LAG_NS = 10**7


@dataclass(eq=False)
class Interval:
    """One whole wait, block or sleep of a selected thread, and where its time went."""

    span: Span  # from its start or the range's, to its end
    limit: int  # the range's end: what happened later is read but not counted
    row: Row
    cause: Blame | None = None  # for a sleep or block, its row in the split
    went: Counter[tuple[Chain, Blame]] = field(default_factory=Counter)

    @property
    def ns(self) -> int:
        return min(self.span.end, self.limit) - self.span.start

    @property
    def lost_ns(self) -> int:
        return sum(ns for (_, cause), ns in self.went.items() if cause.accusable)


@dataclass(frozen=True)
class _Dependency:
    """A span of one thread's life on which an interval depended."""

    interval: Interval
    span: Span
    chain: Chain = ()  # the threads that waited for this one
    comm: str = ""
    # A block is lost time even if its waker was doing well, so that part stays with the block.
    block: tuple[Chain, Blame] | None = None
    work: str | None = None

    def charge(self, step: Step, cause: Blame, ns: int) -> None:
        if ns > 0:
            key = self.block if self.block and not cause.accusable else ((*self.chain, step), cause)
            self.interval.went[key] += ns

    def counted(self, start: int, end: int) -> int:
        return max(0, min(end, self.interval.limit) - start)


def follow(detail: Detail, intervals: Sequence[Interval]) -> None:
    """Fills in each interval's `went`, which then sums to its length."""
    walk = _Walk(detail)
    dependencies = [_Dependency(interval, interval.span, comm=interval.row["comm"]) for interval in intervals]
    while dependencies:
        dependencies = walk.level(dependencies)
    walk.charge_cpu_spans()
    walk.charge_held_items()


class _Walk:
    def __init__(self, detail: Detail) -> None:
        self._detail = detail
        self._cpu_spans: list[tuple[_Dependency, Step, CpuSpan]] = []
        self._held: list[tuple[_Dependency, Step, Span]] = []
        self._next: list[_Dependency] = []
        self._intervals = self._reasons = self._items = Loaded()

    def level(self, dependencies: list[_Dependency]) -> list[_Dependency]:
        dependencies.sort(key=lambda dependency: dependency.span.start - dependency.span.end)
        for dependency in dependencies[MOST_FOLLOWED:]:
            self._detail.cut_short = True
            self._unseen(dependency, dependency.span.start, dependency.span.end)
        dependencies = dependencies[:MOST_FOLLOWED]
        # One nanosecond more takes in the wait that follows a sleep, which names the waker.
        wide = [dependency.span._replace(end=dependency.span.end + 1) for dependency in dependencies]
        self._intervals = self._detail.load(SQL.intervals, wide)
        pieces = [self._intervals.overlapping(span) for span in wide]
        blocks = [
            s for s, rows in zip(wide, pieces, strict=True) if any(r["state"] == "blocked" for r in rows)
        ]
        self._reasons = self._detail.load(SQL.reasons, blocks)
        self._items = self._detail.load(
            SQL.work_items, (each.span for each in dependencies if each.chain), "thread"
        )
        self._next = []
        for dependency, rows in zip(dependencies, pieces, strict=True):
            self._walk(dependency, rows)
        return self._next

    def _walk(self, dependency: _Dependency, pieces: list[Row]) -> None:
        start, end = dependency.span.start, dependency.span.end
        wakeups = {piece["start"]: piece for piece in pieces if piece["began"] == "wakeup"}
        # A worker that calls another to work does so between items.
        for_work = dependency.chain and not dependency.chain[-1].comm.startswith("kworker/")
        items = self._items.overlapping(dependency.span) if for_work else []
        awaited = _awaited(items, end)
        relevant = start
        if awaited:
            dependency = replace(dependency, work=blame.item_name(awaited))
            if awaited["wait_ns"] is not None:  # before it was queued, its worker was nothing to us
                relevant = max(start, awaited["start"] - awaited["wait_ns"])
        elif dependency.chain:
            relevant = max([start, *(at for at, woken in wakeups.items() if at < end and _outside(woken))])
        position = start
        for piece in pieces:
            low, high = max(piece["start"], position), min(piece["end"], end)
            if high <= low:
                continue
            self._unseen(dependency, position, low)
            position = high
            step = _step(dependency, piece)
            if low < relevant:
                idle = blame.RUNNING if piece["state"] == "run" else blame.asleep(piece["syscall"])
                dependency.charge(step, idle, dependency.counted(low, min(high, relevant)))
                low = min(high, relevant)
            if awaited and low < min(high, awaited["start"]) and piece["state"] not in ("wait", "unknown"):
                pending = min(high, awaited["start"])
                self._pending(dependency, step, items, awaited, low, pending)
                low = pending
            if high > low:
                self._piece(dependency, step, piece, wakeups.get(piece["end"]), low, high)
        self._unseen(dependency, position, end)

    def _piece(
        self, dependency: _Dependency, step: Step, piece: Row, wakeup: Row | None, start: int, end: int
    ) -> None:
        state = piece["state"]
        if state in ("sleep", "blocked"):
            self._sleep(dependency, step, piece, wakeup, dependency.span._replace(start=start, end=end))
            return
        # A throttle begins as the thread leaves the CPU or wakes, so it is the first part of the wait.
        freed = min(end, max(start, piece["start"] + piece["throttled_ns"]))
        dependency.charge(step, blame.quota(piece["cgroup"]), dependency.counted(start, freed))
        ns = dependency.counted(freed, end)
        if ns and piece["cpu"] is not None and (state == "wait" or (state == "run" and piece["irq_ns"])):
            part = CpuSpan(Span(dependency.span.run, piece["cpu"], freed, freed + ns), piece)
            self._cpu_spans.append((dependency, step, part))
        else:
            dependency.charge(step, blame.RUNNING if state == "run" else blame.UNKNOWN, ns)

    def _sleep(self, dependency: _Dependency, step: Step, piece: Row, wakeup: Row | None, span: Span) -> None:
        chain, block, cause = (*dependency.chain, step), dependency.block, blame.asleep(piece["syscall"])
        if piece["state"] == "blocked":
            reasons = self._reasons.overlapping(span)
            cause = blame.blocked(reasons[-1]["reason"] if reasons else "", piece["syscall"])
            block = chain, cause
        if not dependency.chain:
            dependency.interval.cause = cause
        waker = wakeup["waker_kind"] if wakeup else "none"
        ns = dependency.counted(span.start, span.end)
        if wakeup and waker == "task" and piece["syscall"] not in NAPS:
            if len(chain) <= MOST_WAKERS:
                followed = span._replace(key=wakeup["waker_thread"])
                self._next.append(
                    _Dependency(dependency.interval, followed, chain, wakeup["waker_name"], block)
                )
                return
            self._detail.cut_short = True
        if wakeup and waker in ("irq", "softirq"):
            replace(dependency, chain=chain).charge(Step(None, wakeup["waker_name"], waker), cause, ns)
        else:
            dependency.charge(step, cause, ns)

    def _pending(
        self, dependency: _Dependency, step: Step, items: list[Row], awaited: Row, start: int, end: int
    ) -> None:
        """The awaited item was queued, and its worker was busy with others or not yet called."""
        if step.state == "sleep" and not any(overlap(item, start, end) for item in items):
            counted = Span(
                dependency.span.run, awaited["workqueue"], start, start + dependency.counted(start, end)
            )
            self._held.append((dependency, step, counted))
        else:
            _charge_items(
                dependency, step, items, start, start + dependency.counted(start, end), blame.RUNNING
            )

    def _unseen(self, dependency: _Dependency, start: int, end: int) -> None:
        dependency.charge(
            Step(None, dependency.comm, "unknown"), blame.UNKNOWN, dependency.counted(start, end)
        )

    def charge_cpu_spans(self) -> None:
        self._cpu_spans.sort(key=lambda entry: entry[2].span.start - entry[2].span.end)
        holders = CpuHolders(self._detail, [part for _, _, part in self._cpu_spans[:MOST_CPU_SPANS]])
        for dependency, step, part in self._cpu_spans[:MOST_CPU_SPANS]:
            for cause, ns in holders.shares(part).items():
                dependency.charge(step, cause, ns)
        for dependency, step, part in self._cpu_spans[MOST_CPU_SPANS:]:
            self._detail.cut_short = True
            dependency.charge(step, blame.UNKNOWN, part.span.end - part.span.start)

    def charge_held_items(self) -> None:
        """An item that waits with its worker idle is behind those of its queue on other workers."""
        items = self._detail.load(SQL.work_items, (span for _, _, span in self._held), "workqueue")
        for dependency, step, span in self._held:
            queue = Blame("work", f"workqueue {span.key}")
            _charge_items(dependency, step, items.overlapping(span), span.start, span.end, queue)


def _charge_items(
    dependency: _Dependency, step: Step, items: list[Row], start: int, end: int, otherwise: Blame
) -> None:
    left = end - start
    for item in sorted(items, key=lambda item: -overlap(item, start, end)):
        ns = min(left, overlap(item, start, end))
        dependency.charge(step, Blame("work", blame.item_name(item)), ns)
        left -= ns
    dependency.charge(step, otherwise, left)


def _step(dependency: _Dependency, piece: Row) -> Step:
    call = piece["syscall"] if piece["state"] in ("sleep", "blocked") and piece["syscall"] != "?" else ""
    return Step(piece["tid"], piece["comm"], piece["state"], call or None, dependency.work)


def _awaited(items: list[Row], woken_at: int) -> Row | None:
    """The item that a worker was in as it woke somebody. A flush's barrier stands for the one before it.

    A wake-up on another CPU lands a little later, when that item may be over and the next begun.
    """
    barriers = [index for index, item in enumerate(items) if item["function"] == _FLUSH_BARRIER]
    if barriers and items[barriers[-1]]["end"] >= woken_at - _WAKEUP_LAG_NS:
        items = items[: barriers[-1]]
    return next((item for item in reversed(items) if item["function"] != _FLUSH_BARRIER), None)


def _outside(wakeup: Row) -> bool:
    """Whether it had been waiting for the network, so that its earlier delays held nobody up."""
    return bool(wakeup["waker_kind"] == "softirq" and wakeup["waker_name"] == "NET_RX")
