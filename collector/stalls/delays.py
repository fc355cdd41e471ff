"""The ends of chains in which a thread was held up by a CPU, a disk, memory or a signal, and who did that."""

from __future__ import annotations

import signal
from collections import Counter
from dataclasses import replace
from typing import Any

from stallscope.collector.core.events import LAYER_SHIFT, Layer, TaskState
from stallscope.collector.stalls.facts import RECLAIMS, Fact, Kind
from stallscope.collector.stalls.history import History, Spent, Stay, Thread
from stallscope.collector.stalls.lookups import Lookups
from stallscope.collector.stalls.steps import Chain, Step
from stallscope.schemas import waits
from stallscope.schemas.tables.sched import State
from stallscope.schemas.tables.stacks import NoStack
from stallscope.schemas.user_frames import UserStack
from stallscope.schemas.waits import Doing, Resource

_MOST_THIEVES = 64
_RECLAIM_REASONS = {
    Kind.RECLAIM: "memory reclaim",
    Kind.LIMIT_RECLAIM: "memory reclaim",
    Kind.COMPACTION: "memory compaction",
}


class Delays:
    """`senders` are the latest signals and freezes: by pid, and by cgroup."""

    def __init__(self, history: History, lookups: Lookups, senders: dict[int | str, Step]) -> None:
        self._history, self._lookups, self._senders = history, lookups, senders

    def of_cpu(self, thread: Thread, spent: Spent, start: int, end: int) -> Chain:
        history = self._history
        if spent.throttled >= max(spent.wait, spent.interrupted):
            return [Step(thread, Doing.THROTTLED)]
        if spent.interrupted > spent.wait:
            source = history.top_interrupt(
                history.samples_of(thread.tid, State.RUN, start, end)["waker"].tolist()
            )
            kind = "softirq" if source >> LAYER_SHIFT == Layer.SOFTIRQ else "irq"
            return [Step(thread, Doing.INTERRUPTED, reason=f"{kind} {history.host.interrupt_name(source)}")]
        taken = history.thieves(thread.tid, start, end)
        thieves = {history.thread(tid): ns for tid, ns in taken.most_common(_MOST_THIEVES)}
        return [Step(thread, Doing.STARVED), *_largest(thieves, taken.total())]

    def of_block(self, thread: Thread, sleep: Stay | None, blocked_ns: int, start: int, end: int) -> Chain:
        """If it has no resource but `kernel_lock` or `other`, its waker is its holder."""
        history = self._history
        rows = history.rows("stack_windows", start, end, tid=thread.tid)
        call = history.call(sleep.syscall) if sleep else ""
        stack = _main_stack(rows, call)
        reason = stack["reason"] if stack.get("stack") else ""
        user = UserStack(stack.get("user_frames", ""), stack.get("user_locations", ""))
        step = Step(thread, Doing.BLOCKED, call or stack.get("syscall", ""), reason=reason, stack=user)
        if reason in waits.DISK_REASONS:
            fact = sleep and history.described(sleep)
            return self._of_disk(step, self._lookups.path(fact.name) if fact else "", blocked_ns, start, end)
        if reason in waits.MEMORY_RESOURCES:
            return self._of_memory(step, waits.is_at_limit(reason, stack["frames"]), start, end)
        if reason in waits.CHOSEN_REASONS:
            return [replace(step, doing=Doing.PARENTING if reason == "child process" else Doing.NAPPING)]
        kind = Resource.KERNEL_LOCK if "lock" in reason.split() else Resource.OTHER
        return [replace(step, resource_kind=kind, resource=reason or step.syscall)]

    def _of_disk(self, step: Step, path: str, blocked_ns: int, start: int, end: int) -> Chain:
        rows = self._history.rows("disk_windows", start, end)
        if not rows:
            return [replace(step, resource_kind=Resource.DISK, resource=path)]
        own = [row for row in rows if self._process(row).is_related(step.thread)]
        # Through a journal, it may have sent no request itself.
        device = max(own or rows, key=lambda row: row["flight_ns"])["device"]
        rows, own = ([row for row in each if row["device"] == device] for each in (rows, own))
        others: Counter[Thread] = Counter()
        for row in rows:
            if row not in own and row["pid"] and not row["kernel_thread"]:
                others[self._process(row)] += row["flight_ns"]
        own_ns, whole_ns = (sum(row["flight_ns"] for row in each) for each in (own, rows))
        step = replace(step, resource_kind=Resource.DISK, resource=f"{device} ({path})" if path else device)
        if waits.is_filled(own_ns, others.total(), blocked_ns):
            return [step, *_largest(others, whole_ns)]
        slow = waits.is_slow(own_ns or whole_ns, sum(row["requests"] for row in own or rows))
        slow |= 2 * max(row["longest_ns"] for row in rows) >= max(blocked_ns, 2 * waits.SLOW_DISK_NS)
        return [replace(step, is_ordinary=not slow)]

    def _process(self, row: dict[str, object]) -> Thread:
        pid, comm, cgroup = int(str(row["pid"])), str(row["comm"]), str(row["cgroup"])
        tid = pid * (len(self._history.tids_of(pid)) == 1)
        return Thread(pid=pid, tid=tid, comm=comm, cgroup=cgroup, family=self._history.thread(pid).family)

    def of_reclaim(self, thread: Thread, fact: Fact, start: int, end: int) -> Chain:
        step = Step(thread, Doing.RECLAIMING, reason=_RECLAIM_REASONS[Kind(fact.kind)])
        return self._of_memory(step, fact.kind == Kind.LIMIT_RECLAIM, start, end)

    def _of_memory(self, step: Step, at_limit: bool, start: int, end: int) -> Chain:
        step = replace(step, resource_kind=Resource.MEMORY, resource=waits.MEMORY_RESOURCES[step.reason])
        if at_limit:
            cgroup = self._lookups.memory_cgroup(step.thread.pid) or step.thread.cgroup
            return [replace(step, resource=waits.CGROUP_LIMIT + cgroup)]
        pressed: Counter[Thread] = Counter()
        if step.reason == waits.DIRTY_THROTTLING:
            for row in self._history.rows("disk_windows", start, end):
                if row["pid"] and not row["kernel_thread"]:
                    pressed[self._process(row)] += row["written_bytes"]
        else:  # whoever asks for the most memory has to reclaim the most
            for fact in self._history.facts_of(0, RECLAIMS, start, end):
                pressed[self._history.thread(fact.pid)] += fact.lost
        return [
            step,
            *(top for top in _largest(pressed, pressed.total()) if top.thread.pid != step.thread.pid),
        ]

    def of_stop(self, thread: Thread, sleep: Stay, fact: Fact | None) -> Chain:
        step = Step(thread, Doing.STOPPED, resource_kind=Resource.STOPPED)
        sender: Step | None
        if sleep.task_state not in (TaskState.T, TaskState.TRACED):
            frozen = (key for key in self._senders if isinstance(key, str))
            above = [key for key in frozen if f"{thread.cgroup}/".startswith(f"{key}/")]
            sender = self._senders.get(max(above, key=len)) if above else self._senders.get("")
            step = replace(step, resource="the freezer")
        elif sleep.task_state == TaskState.TRACED:
            tracer = fact.other if fact and fact.kind == Kind.TRACED else sleep.waker
            sender = Step(self._history.thread(tracer), Doing.CAUSING) if tracer else None
            step = replace(step, resource="a tracer")
        else:
            sender = self._senders.get(thread.pid)
            step = replace(step, resource=sender.reason if sender else "a signal")
        return [step, sender] if sender else [step]


def _main_stack(rows: list[dict[str, Any]], call: str) -> dict[str, Any]:
    """Past the rate cap, the blocks that have a stack stand for the rest."""
    times: Counter[int] = Counter()
    for row in rows:
        times[row["stack"]] += row["blocked_ns"]
    capped_ns = sum(row["blocked_ns"] for row in rows if row["reason"] == NoStack.RATE)
    times[0] -= capped_ns
    return max(
        rows,
        key=lambda row: (
            row["blocked_ns"] > 0,
            row["syscall"] == call,
            times[row["stack"]],
            row["blocked_ns"],
        ),
        default={},
    )


def sender_of(history: History, fact: Fact) -> Step:
    name = signal.Signals(fact.count).name if fact.kind == Kind.SIGNAL else ""
    return Step(history.thread(fact.other), Doing.CAUSING, reason=name)


def _largest(amounts: dict[Thread, int], whole: int) -> Chain:
    """Threads of one name and cgroup count as one, and the largest of them stands for them all."""
    groups: Counter[tuple[str, str]] = Counter()
    for thread, amount in amounts.items():
        groups[thread.comm, thread.cgroup] += amount
    for name, amount in (+groups).most_common(1):
        top = max((each for each in amounts if (each.comm, each.cgroup) == name), key=amounts.__getitem__)
        return [Step(top, Doing.CAUSING, percent=min(100, round(100 * amount / whole)))]
    return []
