"""Follows a wait to its holder, and that one's to the next, up to the first that waited for nobody."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stallscope.collector.core.events import TaskState
from stallscope.collector.pools.rows import ThreadPools
from stallscope.collector.stalls.cycles import Awaited
from stallscope.collector.stalls.delays import Delays
from stallscope.collector.stalls.facts import RECLAIMS, Fact, Kind, Mark
from stallscope.collector.stalls.finding import GAP_NS
from stallscope.collector.stalls.history import IS_MUTEX, History, Spent, Stay, Thread
from stallscope.collector.stalls.lookups import Lookups
from stallscope.collector.stalls.requests import Requests
from stallscope.collector.stalls.stacks import HELD_BACK, StallStacks
from stallscope.collector.stalls.steps import CALLS, MOST_STEPS, Chain, Span, Step, is_busy, is_held_up
from stallscope.schemas.tables.sched import State
from stallscope.schemas.user_frames import Meaning
from stallscope.schemas.waits import FOR_CHILDREN, NAPS, Doing, Resource

_MOST_THREADS = 4  # of one process, of each sort
_STARVED_FROM = 0.4  # of the time that it wanted a CPU
_FOR_THREADS = ("futex", "futex_waitv", "futex_wait", "semop", "semtimedop")
_STOPPED = (TaskState.T, TaskState.TRACED)


class Chains:
    def __init__(
        self,
        history: History,
        lookups: Lookups,
        stacks: StallStacks,
        delays: Delays,
        mutual: Mapping[int, Awaited],
        pools: ThreadPools,
    ) -> None:
        self._mutual, self._stacks, self._pools = mutual, stacks, pools
        self._history, self._lookups, self.delays = history, lookups, delays

    @property
    def requests(self) -> Requests:
        """Made afresh: if kept, it would be a reference cycle that holds the history for many windows."""
        return Requests(self._history, self._lookups, self._pools, self.of_thread, self.of_processes)

    def of_thread(self, tid: int, span: Span) -> Chain:
        """From what it did for the most time."""
        history, thread = self._history, self._history.thread(tid)
        span = span.within(history.start, history.end)
        if again := [at for at, step in enumerate(span.above) if step.thread.tid == tid]:
            is_cycle = all(step.doing in (*CALLS, Doing.REQUESTING) for step in span.above[again[0] :])
            is_cycle &= any(step.doing in CALLS for step in span.above[again[0] :])
            return [Step(thread, Doing.DEADLOCKED)] if is_cycle else []
        if span.ns <= 0 or len(span.above) >= MOST_STEPS or not thread.id:
            return [Step(thread, Doing.UNKNOWN)]
        own = history.facts_of(tid, (Kind.LOCK_POLLED, *RECLAIMS), span.start, span.end)
        for fact in own[::-1]:
            if fact.kind == Kind.LOCK_POLLED and 2 * span.shared(fact.start, fact.end) >= span.ns:
                return self.of_polling(fact, span)
        spent, (slept_ns, sleep) = history.spent(tid, span.start, span.end), self._main_sleep(tid, span)
        on_cpu = spent.run + spent.interrupted + spent.wait + spent.throttled
        most = max(on_cpu, spent.blocked, slept_ns, spent.on_mutex, spent.unknown)
        if 4 * most < span.ns:  # it took turns, in sleeps too short to be kept
            return self.requests.outbound(thread, span) or [Step(thread, Doing.ASLEEP)]
        if most == spent.unknown:
            return [Step(thread, Doing.UNKNOWN)]
        if most == spent.blocked:
            return self.of_blocks(thread, spent.blocked, span)
        if most == slept_ns and sleep:
            return self.of_sleep(sleep, span)
        if most == spent.on_mutex:
            return self.of_short_mutex_waits(thread, span)
        reclaims = [fact for fact in own if fact.kind in RECLAIMS]
        if reclaims and 2 * sum(fact.lost for fact in reclaims) >= spent.run:
            return self.delays.of_reclaim(thread, reclaims[-1], span.start, span.end)
        if _is_starved(spent, span):
            return self.delays.of_cpu(thread, spent, span.start, span.end)
        return [Step(thread, Doing.COMPUTING)]

    def of_processes(self, pids: Sequence[int], span: Span) -> Chain:
        """If its thread is not known: one that was held up, else one that was busy, else the first."""
        history, chains = self._history, []
        for pid in pids[:_MOST_THREADS]:
            tids = history.tids_of(pid)
            waiting = history.facts_of(
                0, (Kind.FILE_LOCK, Kind.LOCK_POLLED, Kind.MUTEX), span.start, span.end
            )
            chosen = [
                *(tid for tid in self._mutual if history.thread(tid).pid == pid),
                pid,
                *history.busiest(tids, span.start, span.end, _MOST_THREADS),
            ]
            chosen += list({fact.tid for fact in waiting if fact.pid == pid})[:_MOST_THREADS]
            # Threads that wait for their own process are in no deadlock: another may yet let them go on.
            own = span.waiters_from(pid) if len(tids) > 1 else ()
            others = [tid for tid in chosen if tid not in own] or sorted({*tids.tolist()} - {*own})[:1]
            for tid in dict.fromkeys(others):
                if chain := self.of_thread(tid, span):
                    chains.append([replace(chain[0], is_process=len(tids) > 1), *chain[1:]])
        return max(chains, key=lambda chain: (is_held_up(chain), is_busy(chain)), default=[])

    def _main_sleep(self, tid: int, span: Span) -> tuple[int, Stay | None]:
        """The time in its commonest sort of sleep, and the longest of those."""
        groups: defaultdict[tuple[int, bool], list[tuple[int, Stay]]] = defaultdict(list)
        for sleep in self._history.sleeps(tid, span.start, span.end):
            if not sleep.is_blocked:
                key = sleep.syscall, sleep.task_state in _STOPPED
                groups[key].append((span.shared(sleep.start, sleep.end), sleep))
        sums = [(sum(ns for ns, _ in group), max(group)[1]) for group in groups.values()]
        return max(sums) if sums else (0, None)

    def of_blocks(self, thread: Thread, blocked_ns: int, span: Span) -> Chain:
        blocks = [
            sleep for sleep in self._history.sleeps(thread.tid, span.start, span.end) if sleep.is_blocked
        ]
        sleep = max(blocks, key=lambda block: span.shared(block.start, block.end), default=None)
        fact = sleep and self._history.described(sleep)
        if sleep and fact and fact.kind == Kind.FROZEN:
            return self.delays.of_stop(thread, sleep, fact)
        chain = self.delays.of_block(thread, sleep, blocked_ns, span.start, span.end)
        if chain[0].resource_kind not in (Resource.KERNEL_LOCK, Resource.OTHER) or not sleep:
            return chain
        doing = Doing.LOCKING if chain[0].resource_kind is Resource.KERNEL_LOCK else Doing.WAITING
        held = self._to_waker(replace(chain[0], doing=doing), sleep, span)
        # A kernel thread that only did its part, such as ending a grace period, held nobody up.
        return held if len(held) > 1 and (is_busy(held[1:]) or not held[1].thread.kernel) else chain

    def of_short_mutex_waits(self, thread: Thread, span: Span) -> Chain:
        """The holder changes too often to follow, so this names who released it most."""
        step = Step(thread, Doing.LOCKING, "futex", Resource.FUTEX)
        wakers = self._history.samples_of(thread.tid, State.SLEEP, span.start, span.end)["waker"].tolist()
        holder = max(set(wakers) - {0}, key=wakers.count, default=0)
        spent = self._history.spent(holder, span.start, span.end)
        if not holder or not _is_starved(spent, span):
            return [step, Step(self._history.thread(holder), Doing.COMPUTING)][: 1 + bool(holder)]
        return [step, *self.delays.of_cpu(self._history.thread(holder), spent, span.start, span.end)]

    def of_sleep(self, sleep: Stay, span: Span, as_stream: bool = False) -> Chain:
        """`as_stream` if it is known to have been waiting for its waker."""
        history, lookups = self._history, self._lookups
        thread, call, fact = history.thread(sleep.tid), history.call(sleep.syscall), history.described(sleep)
        kind = fact.kind if fact else None
        step = Step(thread, Doing.IDLE, call, since=sleep.start)
        if sleep.task_state in _STOPPED or kind == Kind.FROZEN:
            return self._of_stop(thread, sleep, fact, span)
        if (awaited := self._mutual.get(sleep.tid)) and awaited.sleep.end == sleep.end:
            step = replace(step, doing=Doing.AWAITING, resource_kind=Resource.PIPE)
            writer = awaited.writer
            return [step, *self.of_thread(writer.tid, span.under(step, writer.start, writer.end))]
        if call in NAPS or kind == Kind.NAP:
            return [replace(step, doing=Doing.NAPPING)]
        if call in FOR_CHILDREN:
            return self._of_parent(replace(step, doing=Doing.PARENTING), sleep, span)
        if fact and kind in (Kind.FILE_LOCK, Kind.PIPE_WRITE, Kind.SOCKET_WRITE, Kind.CONNECT):
            return self._of_call(step, sleep, fact, span)
        if call in _FOR_THREADS or kind == Kind.EVENTS:
            return self._of_futex(step, sleep, fact, span)
        if not as_stream and (outbound := self.requests.outbound(thread, span)):
            return [replace(outbound[0], syscall=call), *outbound[1:]]
        if fact and kind == Kind.PIPE_READ:
            step = replace(step, resource_kind=Resource.PIPE, resource=f"pipe:[{fact.object}]")
        elif fact and kind == Kind.SOCKET_READ:
            step = replace(step, resource_kind=Resource.SOCKET, resource=lookups.socket(fact))
        else:
            step = replace(step, resource_kind=Resource.OTHER, resource=call)
        if as_stream:
            return self._to_waker(replace(step, doing=Doing.READING), sleep, span, by_packet=True)
        # An event loop hands work to its own threads, and a program to one behind a pipe or a socket pair.
        is_pair = fact and kind == Kind.SOCKET_READ and not fact.name and not fact.has(Mark.INET)
        if kind == Kind.PIPE_READ or is_pair or history.thread(sleep.waker).pid == thread.pid:
            chain = self._to_waker(replace(step, doing=Doing.READING), sleep, span)
            if len(chain) > 1 and (is_busy(chain[1:]) or chain[1].doing is Doing.REQUESTING):
                return chain
        return [replace(step, resource_kind=Resource.NONE, resource="")]

    def _of_stop(self, thread: Thread, sleep: Stay, fact: Fact | None, span: Span) -> Chain:
        """A tracer holds its tracee for as long as it is held up itself."""
        chain = self.delays.of_stop(thread, sleep, fact)
        if sleep.task_state == TaskState.TRACED and len(chain) > 1:
            tracer = self.of_thread(chain[1].thread.tid, span.under(chain[0], sleep.start, sleep.end))
            if len(tracer) > 1 and (tracer[0].doing in CALLS or is_held_up(tracer)):
                return [chain[0], *tracer]
        return chain

    def _of_parent(self, step: Step, sleep: Stay, span: Span) -> Chain:
        """It answers for its child, unless something else held that up."""
        chain = self._to_waker(step, sleep, span)
        return chain if is_held_up(chain[1:] or [step]) else [step]

    def _of_futex(self, step: Step, sleep: Stay, fact: Fact | None, span: Span) -> Chain:
        if step.syscall.startswith("futex"):
            step = replace(step, resource_kind=Resource.FUTEX, resource=hex(fact.object) if fact else "")
        else:
            step = replace(step, resource_kind=Resource.OTHER, resource=step.syscall)
        is_mutex = bool(sleep.bits & IS_MUTEX or (fact and fact.kind == Kind.MUTEX))
        shown = Meaning.NONE if is_mutex or step.syscall != "futex" else self._stacks.shows(sleep)
        is_lock, owner = is_mutex or shown in HELD_BACK, fact.other if fact and is_mutex else 0
        step = replace(
            step, doing=Doing.LOCKING if is_lock else Doing.WAITING, wants_work=shown is Meaning.WORK
        )
        if shown in HELD_BACK:
            sleep = self._with_later_tries(sleep, span)
            step, owner = replace(step, reason=shown), self._stacks.owner(self._history, sleep)
        if owner:
            return [step, *self.of_thread(owner, span.under(step, sleep.start, sleep.end))]
        # After a timeout, one that waits again at once may be waiting for a lock.
        if shown is Meaning.NAP or (sleep.by_interrupt and not sleep.retries and not step.reason):
            return [Step(step.thread, Doing.NAPPING, step.syscall)]
        if len(chain := self._to_waker(step, sleep, span, fact)) > 1 or is_lock:
            return chain
        return [replace(step, doing=Doing.IDLE if step.wants_work else Doing.ASLEEP)]

    def _with_later_tries(self, sleep: Stay, span: Span) -> Stay:
        """A wait for a lock that timed out was for whoever ended the last try."""
        whole = sleep
        for later in self._history.sleeps(sleep.tid, sleep.end, self._history.end):
            if not whole.by_interrupt or later.start - whole.end > GAP_NS or later.syscall != sleep.syscall:
                break
            shown = self._stacks.shows(later)
            if shown not in HELD_BACK and (shown or later.end > span.end):
                break
            whole = later._replace(start=sleep.start)
        return sleep if whole.by_interrupt or whole.is_open else whole

    def _of_call(self, step: Step, sleep: Stay, fact: Fact, span: Span) -> Chain:
        lookups = self._lookups
        if fact.kind == Kind.FILE_LOCK:
            step = _locking(step, lookups.path(fact.name))
        elif fact.kind == Kind.PIPE_WRITE:
            step = replace(
                step, doing=Doing.WRITING, resource_kind=Resource.PIPE, resource=f"pipe:[{fact.object}]"
            )
        else:
            doing = Doing.CONNECTING if fact.kind == Kind.CONNECT else Doing.WRITING
            step = replace(step, doing=doing, resource_kind=Resource.SOCKET, resource=lookups.socket(fact))
        is_mutual = any(each.writer.tid == sleep.tid for each in self._mutual.values())
        if not is_mutual and len(chain := self._to_waker(step, sleep, span, fact)) > 1:
            return chain
        below = span.under(step, sleep.start, sleep.end)
        if fact.kind == Kind.FILE_LOCK:
            return _past_other_waiters([step, *self._lock_holder(fact, below)])
        pids = lookups.owners(fact.object if fact.kind == Kind.PIPE_WRITE else fact.peer)
        if not pids and fact.kind == Kind.CONNECT and fact.is_local:
            pids = lookups.owners(fact.listener)
        if not pids and not fact.is_local:
            return [step, self.requests.remote(fact)]
        # The shell that made a pipe may still have it open, and is older than the reader.
        others = sorted((pid for pid in pids if pid != fact.pid), reverse=True)
        return [step, *self.of_processes(others or pids, below)]

    def of_polling(self, fact: Fact, span: Span) -> Chain:
        step = _locking(Step(self._history.thread(fact.tid), Doing.LOCKING), self._lookups.path(fact.name))
        return [step, *self._lock_holder(fact, span.under(step, fact.start, fact.end))]

    def _lock_holder(self, fact: Fact, span: Span) -> Chain:
        """A lock outlives the process that took it, while another has its file open."""
        if not fact.other:
            return []
        sharers = () if self._history.is_alive(fact.other) else self._lookups.owners(fact.peer)
        heirs = sorted(pid for pid in sharers if self._history.was_seen_by(pid, span.end))
        return self.of_processes(heirs[:1] or [fact.other], span)

    def _to_waker(
        self, step: Step, sleep: Stay, span: Span, fact: Fact | None = None, by_packet: bool = False
    ) -> Chain:
        if not sleep.waker or (sleep.by_interrupt and not by_packet) or (fact and fact.has(Mark.SIGNALLED)):
            return [step]
        return _past_other_waiters(
            [step, *self.of_thread(sleep.waker, span.under(step, sleep.start, sleep.end))]
        )


def _is_starved(spent: Spent, span: Span) -> bool:
    lost = spent.wait + spent.throttled + spent.interrupted
    if span.usual_run_ns is not None:  # the work that was more than usual is the other suspect
        return lost > 0 and lost >= 1.5 * (spent.run - span.usual_run_ns) and 4 * lost >= spent.run
    return lost > 0 and lost >= _STARVED_FROM * (lost + spent.run)


def _locking(step: Step, path: str) -> Step:
    return replace(step, doing=Doing.LOCKING, resource_kind=Resource.FILE_LOCK, resource=path)


def _past_other_waiters(chain: Chain) -> Chain:
    """One that was only ahead in the same queue is not who held the lock."""
    if len(chain) > 2 and chain[0].resource and chain[2].doing is not Doing.DEADLOCKED:
        first, second = ((step.doing, step.resource_kind, step.resource) for step in chain[:2])
        if first == second and first[1] in (Resource.FILE_LOCK, Resource.FUTEX):
            return [chain[0], *chain[2:]]
    return chain
