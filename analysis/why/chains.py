"""Follows wake-ups to the root: while A slept until B woke it, A's time went wherever B's did.

All stalls are followed together, one level of wakers at a time, so the number of queries depends only
on the depth.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from stallscope.analysis.shared.result import Row
from stallscope.analysis.why import blame
from stallscope.analysis.why.blame import Blame, Chain, Step
from stallscope.analysis.why.detail import (
    INTERVALS,
    QUEUE_ITEMS,
    REASONS,
    WORKER_ITEMS,
    Detail,
    Loaded,
    Stretch,
    overlap,
)
from stallscope.analysis.why.holders import Claim, Holders

MOST_WAKERS = 6  # in one chain
MOST_FOLLOWED = 2000  # sleeps at each level; the longest are
MOST_CLAIMS = 10_000  # waits and interrupted runs whose holders are looked up; the longest are
# Whoever ends one of these cuts it short; the sleeper was not waiting for them.
CHOSEN_SLEEPS = ("nanosleep", "clock_nanosleep", "pause", "rt_sigsuspend", "rt_sigtimedwait")
_FLUSH_BARRIER = "wq_barrier_func"
_WAKEUP_LAG_NS = 10**7


@dataclass(eq=False)
class Stay:
    """One whole wait, block or sleep of a selected thread, and where its time went."""

    stretch: Stretch  # from its start or the range's, to its end
    limit: int  # the range's end: what happened later is read but not counted
    row: Row
    cause: Blame | None = None  # for a sleep or block, its row in the split
    went: Counter[tuple[Chain, Blame]] = field(default_factory=Counter)

    @property
    def ns(self) -> int:
        return min(self.stretch.end, self.limit) - self.stretch.start

    @property
    def lost_ns(self) -> int:
        return sum(ns for (_, cause), ns in self.went.items() if cause.accusable)


@dataclass(frozen=True)
class _Lead:
    """A stretch of one thread's life on which a stay depended."""

    stay: Stay
    stretch: Stretch
    chain: Chain = ()  # the threads that waited for this one
    comm: str = ""
    # A block is lost time even if its waker was doing well, so that part stays with the block.
    block: tuple[Chain, Blame] | None = None
    work: str | None = None

    def charge(self, step: Step, cause: Blame, ns: int) -> None:
        if ns > 0:
            key = self.block if self.block and not cause.accusable else ((*self.chain, step), cause)
            self.stay.went[key] += ns

    def counted(self, start: int, end: int) -> int:
        return max(0, min(end, self.stay.limit) - start)


def follow(detail: Detail, stays: Sequence[Stay]) -> None:
    """Fills in each stay's `went`, which then sums to its length."""
    walk = _Walk(detail)
    leads = [_Lead(stay, stay.stretch, comm=stay.row["comm"]) for stay in stays]
    while leads:
        leads = walk.level(leads)
    walk.charge_claims()
    walk.charge_held_items()


class _Walk:
    def __init__(self, detail: Detail) -> None:
        self._detail = detail
        self._claims: list[tuple[_Lead, Step, Claim]] = []
        self._held: list[tuple[_Lead, Step, Stretch]] = []
        self._next: list[_Lead] = []
        self._intervals = self._reasons = self._items = Loaded()

    def level(self, leads: list[_Lead]) -> list[_Lead]:
        leads.sort(key=lambda lead: lead.stretch.start - lead.stretch.end)
        for lead in leads[MOST_FOLLOWED:]:
            self._detail.cut_short = True
            self._unseen(lead, lead.stretch.start, lead.stretch.end)
        leads = leads[:MOST_FOLLOWED]
        # One nanosecond more takes in the wait that follows a sleep, which names the waker.
        wide = [lead.stretch._replace(end=lead.stretch.end + 1) for lead in leads]
        self._intervals = self._detail.load(INTERVALS, wide)
        pieces = [self._intervals.overlapping(stretch) for stretch in wide]
        blocks = [
            s for s, rows in zip(wide, pieces, strict=True) if any(r["state"] == "blocked" for r in rows)
        ]
        self._reasons = self._detail.load(REASONS, blocks)
        self._items = self._detail.load(WORKER_ITEMS, (lead.stretch for lead in leads if lead.chain))
        self._next = []
        for lead, rows in zip(leads, pieces, strict=True):
            self._walk(lead, rows)
        return self._next

    def _walk(self, lead: _Lead, pieces: list[Row]) -> None:
        start, end = lead.stretch.start, lead.stretch.end
        wakeups = {piece["start"]: piece for piece in pieces if piece["began"] == "wakeup"}
        # A worker that calls another to work does so between items.
        for_work = lead.chain and not lead.chain[-1].comm.startswith("kworker/")
        items = self._items.overlapping(lead.stretch) if for_work else []
        awaited = _awaited(items, end)
        relevant = start
        if awaited:
            lead = replace(lead, work=blame.item_name(awaited))
            if awaited["wait_ns"] is not None:  # before it was queued, its worker was nothing to us
                relevant = max(start, awaited["start"] - awaited["wait_ns"])
        elif lead.chain:
            relevant = max([start, *(at for at, woken in wakeups.items() if at < end and _outside(woken))])
        position = start
        for piece in pieces:
            low, high = max(piece["start"], position), min(piece["end"], end)
            if high <= low:
                continue
            self._unseen(lead, position, low)
            position = high
            step = _step(lead, piece)
            if low < relevant:
                idle = blame.RUNNING if piece["state"] == "run" else blame.asleep(piece["syscall"])
                lead.charge(step, idle, lead.counted(low, min(high, relevant)))
                low = min(high, relevant)
            if awaited and low < min(high, awaited["start"]) and piece["state"] not in ("wait", "unknown"):
                pending = min(high, awaited["start"])
                self._pending(lead, step, items, awaited, low, pending)
                low = pending
            if high > low:
                self._piece(lead, step, piece, wakeups.get(piece["end"]), low, high)
        self._unseen(lead, position, end)

    def _piece(self, lead: _Lead, step: Step, piece: Row, wakeup: Row | None, start: int, end: int) -> None:
        state = piece["state"]
        if state in ("sleep", "blocked"):
            self._sleep(lead, step, piece, wakeup, lead.stretch._replace(start=start, end=end))
            return
        # A throttle begins as the thread leaves the CPU or wakes, so it is the first part of the wait.
        freed = min(end, max(start, piece["start"] + piece["throttled_ns"]))
        lead.charge(step, blame.quota(piece["cgroup"]), lead.counted(start, freed))
        ns = lead.counted(freed, end)
        if ns and piece["cpu"] is not None and (state == "wait" or (state == "run" and piece["irq_ns"])):
            claim = Claim(Stretch(lead.stretch.run, piece["cpu"], freed, freed + ns), piece)
            self._claims.append((lead, step, claim))
        else:
            lead.charge(step, blame.RUNNING if state == "run" else blame.UNKNOWN, ns)

    def _sleep(self, lead: _Lead, step: Step, piece: Row, wakeup: Row | None, stretch: Stretch) -> None:
        chain, block, cause = (*lead.chain, step), lead.block, blame.asleep(piece["syscall"])
        if piece["state"] == "blocked":
            reasons = self._reasons.overlapping(stretch)
            cause = blame.blocked(reasons[-1]["reason"] if reasons else "", piece["syscall"])
            block = chain, cause
        if not lead.chain:
            lead.stay.cause = cause
        waker = wakeup["waker_kind"] if wakeup else "none"
        ns = lead.counted(stretch.start, stretch.end)
        if wakeup and waker == "task" and piece["syscall"] not in CHOSEN_SLEEPS:
            if len(chain) <= MOST_WAKERS:
                followed = stretch._replace(lane=wakeup["waker_thread"])
                self._next.append(_Lead(lead.stay, followed, chain, wakeup["waker_name"], block))
                return
            self._detail.cut_short = True
        if wakeup and waker in ("irq", "softirq"):
            replace(lead, chain=chain).charge(Step(None, wakeup["waker_name"], waker), cause, ns)
        else:
            lead.charge(step, cause, ns)

    def _pending(self, lead: _Lead, step: Step, items: list[Row], awaited: Row, start: int, end: int) -> None:
        """The awaited item was queued, and its worker was busy with others or not yet called."""
        if step.state == "sleep" and not any(overlap(item, start, end) for item in items):
            counted = Stretch(lead.stretch.run, awaited["workqueue"], start, start + lead.counted(start, end))
            self._held.append((lead, step, counted))
        else:
            _charge_items(lead, step, items, start, start + lead.counted(start, end), blame.RUNNING)

    def _unseen(self, lead: _Lead, start: int, end: int) -> None:
        lead.charge(Step(None, lead.comm, "unknown"), blame.UNKNOWN, lead.counted(start, end))

    def charge_claims(self) -> None:
        self._claims.sort(key=lambda entry: entry[2].stretch.start - entry[2].stretch.end)
        holders = Holders(self._detail, [claim for _, _, claim in self._claims[:MOST_CLAIMS]])
        for lead, step, claim in self._claims[:MOST_CLAIMS]:
            for cause, ns in holders.shares(claim).items():
                lead.charge(step, cause, ns)
        for lead, step, claim in self._claims[MOST_CLAIMS:]:
            self._detail.cut_short = True
            lead.charge(step, blame.UNKNOWN, claim.stretch.end - claim.stretch.start)

    def charge_held_items(self) -> None:
        """An item that waits with its worker idle is behind those of its queue on other workers."""
        items = self._detail.load(QUEUE_ITEMS, (stretch for _, _, stretch in self._held))
        for lead, step, stretch in self._held:
            queue = Blame("work", f"workqueue {stretch.lane}")
            _charge_items(lead, step, items.overlapping(stretch), stretch.start, stretch.end, queue)


def _charge_items(lead: _Lead, step: Step, items: list[Row], start: int, end: int, otherwise: Blame) -> None:
    left = end - start
    for item in sorted(items, key=lambda item: -overlap(item, start, end)):
        ns = min(left, overlap(item, start, end))
        lead.charge(step, Blame("work", blame.item_name(item)), ns)
        left -= ns
    lead.charge(step, otherwise, left)


def _step(lead: _Lead, piece: Row) -> Step:
    call = piece["syscall"] if piece["state"] in ("sleep", "blocked") and piece["syscall"] != "?" else ""
    return Step(piece["tid"], piece["comm"], piece["state"], call or None, lead.work)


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
