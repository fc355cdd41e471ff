"""Whether a burst of waits is a stall, on what evidence, and who its culprit is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from stallscope.collector.stalls.chains import Chains
from stallscope.collector.stalls.facts import USUAL_AFTER, Fact, Kind, Mark
from stallscope.collector.stalls.finding import (
    MS,
    ONGOING_FROM_NS,
    Burst,
    Source,
    is_unusual,
    usual_ns,
)
from stallscope.collector.stalls.history import History
from stallscope.collector.stalls.lookups import Lookups
from stallscope.collector.stalls.steps import HELD_UP, Chain, Span, Step, is_busy, is_held_up, last_waiter
from stallscope.schemas.user_frames import Meaning
from stallscope.schemas.waits import CGROUP_LIMIT, Doing, Evidence, Resource

_LINK_RELATIONS = {Resource.SOCKET: "peer", Resource.PIPE: "pipe"}
_PROMPT_NS = 50 * MS
_ACTIVE_WITHIN_NS = 500 * MS  # a thread that slept for no longer just before it was stopped had work


@dataclass(frozen=True)
class Judged:
    chain: Chain
    stalled: bool
    evidence: Evidence = Evidence.NONE
    request: Fact | None = None
    usual_ns: int = 0

    @property
    def may_be_stalled(self) -> bool:
        """A client on another host may know that a request was far too slow, where its server does not."""
        is_for_another_host = self.request is not None and not self.request.is_local
        return self.stalled or (
            is_for_another_host and self.chain[-1].doing in (Doing.COMPUTING, Doing.NAPPING)
        )

    @property
    def has_culprit(self) -> bool:
        first = self.chain[0]
        needs_holder = first.doing in (Doing.LOCKING, Doing.WRITING, Doing.CONNECTING)
        return len(self.chain) > 1 or not (needs_holder or first.resource_kind is Resource.KERNEL_LOCK)


class Judge:
    def __init__(self, history: History, lookups: Lookups, chains: Chains, threshold_ns: int) -> None:
        self._history, self._lookups, self._chains, self._threshold_ns = (
            history,
            lookups,
            chains,
            threshold_ns,
        )

    def __call__(self, burst: Burst, goes_on: bool) -> Judged | None:
        """None if it needs no record. `goes_on` if it continues a stall."""
        wait, chains = burst.longest, self._chains
        thread, whole, alone = (
            self._history.thread(wait.tid),
            Span(burst.start, burst.end),
            Span(wait.start, wait.end),
        )
        if not thread.id:
            return None
        if wait.source is Source.CPU:
            spent = self._history.spent(wait.tid, burst.start, burst.end)
            return Judged(
                chains.delays.of_cpu(thread, replace(spent, interrupted=0), burst.start, burst.end), True
            )
        if wait.source is Source.BLOCK:
            chain = [] if thread.kernel else chains.of_blocks(thread, burst.lost, whole)
            is_stall = (
                chain and chain[0].doing not in (Doing.PARENTING, Doing.NAPPING) and not chain[0].is_ordinary
            )
            return Judged(chain, True, Evidence.CALL) if is_stall else None
        if wait.source is Source.MUTEX:
            return Judged(chains.of_short_mutex_waits(thread, whole), True, Evidence.CALL)
        if wait.fact:
            return self._of_fact(burst, wait.fact, alone if wait.count == 1 else whole)
        assert wait.sleep
        chain = chains.of_sleep(wait.sleep, alone, as_stream=wait.source in (Source.STREAM, Source.SLEEP))
        if wait.source is Source.CALL:
            # A writer that is faster than its reader waits all the time, a little each time.
            paced = (
                chain[0].doing is Doing.WRITING and wait.lost < self._threshold_ns and not is_held_up(chain)
            )
            return None if paced else Judged(chain, True, Evidence.CALL)
        if wait.source is Source.STACK:
            # A runtime that exits leaves its threads at a safepoint, and nobody wakes them.
            is_exit = chain[0].reason == Meaning.SAFEPOINT and len(chain) == 1 and not wait.ongoing
            return (
                Judged(chain, True, Evidence.STACK)
                if chain[0].doing is Doing.LOCKING and not is_exit
                else None
            )
        if wait.source is Source.STOP:
            had_work = goes_on or self._had_work(wait.tid, wait.start)
            return Judged(chain, had_work, Evidence.CALL if had_work else Evidence.NONE)
        if wait.source is Source.RETRIES and wait.ongoing:
            chain = [Step(thread, Doing.ASLEEP, "futex", Resource.FUTEX)]
        elif wait.source is Source.RETRIES and len(chain) > 1 and is_busy(chain[1:]):
            return Judged(chain, True, Evidence.RHYTHM)
        elif wait.source is Source.STREAM and self._broke_off(burst, chain, goes_on):
            return Judged([replace(chain[0], doing=Doing.READING), *chain[1:]], True, Evidence.RHYTHM)
        has_news = wait.source is not Source.STREAM and (len(chain) > 1 or wait.ongoing)
        has_news &= not chain[0].wants_work
        return Judged(chain[:2], False) if has_news and wait.lost >= ONGOING_FROM_NS else None

    def _had_work(self, tid: int, stopped_at: int) -> bool:
        before = self._history.sleeps(tid, stopped_at - 20 * MS, stopped_at)
        if stopped_at <= self._history.start:  # it may have been stopped before the trace began
            return False
        return all(sleep.end - sleep.start < _ACTIVE_WITHIN_NS for sleep in before)

    def _broke_off(self, burst: Burst, chain: Chain, goes_on: bool) -> bool:
        """A server's rest between its client's requests is idleness, whatever that client was doing."""
        if len(chain) < 2 or chain[0].doing not in (Doing.READING, Doing.WAITING) or not is_busy(chain[1:]):
            return False
        consumer, producer, wait = chain[0].thread, chain[1].thread, burst.longest
        if consumer.kernel or (producer.pid != consumer.pid and self._serves(consumer.pid)):
            return False
        if chain[0].wants_work and last_waiter(chain).doing not in HELD_UP:
            return False
        if wait.lost < wait.end - wait.start and not is_held_up(chain[1:]):
            return False
        streak = max(each.sleep.streak for each in burst.waits if each.sleep)
        # A last word and a goodbye are no exchange.
        alike = sum(2 * each.lost >= wait.lost for each in burst.waits)
        return goes_on or alike > 1 or max(streak, len(burst.waits)) >= USUAL_AFTER

    def _serves(self, pid: int) -> bool:
        process = self._history.thread(pid)
        servers = self._lookups.servers_named(process.comm, process.cgroup)
        return any(server == pid or self._history.thread(server).is_related(process) for server in servers)

    def _of_fact(self, burst: Burst, fact: Fact, span: Span) -> Judged | None:
        history, chains = self._history, self._chains
        if fact.kind == Kind.LOCK_POLLED:
            span = Span(fact.start, min(fact.end, history.end))
            # One that has other work to do meanwhile is only looking.
            working = (
                2 * history.spent(fact.tid, span.start, span.end).run > span.ns and fact.count < span.ns // MS
            )
            return None if working else Judged(chains.of_polling(fact, span), True, Evidence.CALL)
        if fact.kind not in (Kind.REQUEST, Kind.SERVED):
            chain = chains.delays.of_reclaim(history.thread(fact.tid), fact, burst.start, burst.end)
            return Judged(chain, True, Evidence.CALL) if 4 * burst.lost >= burst.end - burst.start else None
        usual = usual_ns(fact, self._lookups)
        if usual and is_unusual(fact, usual):
            span = replace(
                span,
                usual_run_ns=usual
                * sum(
                    wait.count for wait in burst.waits if wait.start >= span.start and wait.end <= span.end
                ),
            )
        if fact.count > 1:
            fact = fact._replace(start=span.start, end=span.end)
        follow = chains.requests.of_request if fact.kind == Kind.REQUEST else chains.requests.of_served
        chain = follow(fact, span)
        if not chain:
            return None
        if chain[0].doing is Doing.REQUESTING and (
            sleeps := history.sleeps(chain[0].thread.tid, span.start, span.end)
        ):
            longest = max(sleeps, key=lambda sleep: span.shared(sleep.start, sleep.end))
            chain[0] = replace(chain[0], syscall=history.call(longest.syscall))
        stalled = self._is_stalled(fact, usual, chain)
        if not stalled and (burst.longest.lost < ONGOING_FROM_NS or (usual and not is_unusual(fact, usual))):
            return None
        evidence = Evidence.REQUEST if stalled or is_unusual(fact, usual) else Evidence.NONE
        return Judged(chain, stalled, evidence, fact, usual)

    def _is_stalled(self, fact: Fact, usual: int, chain: Chain) -> bool:
        """A long poll is open for long too, but its server is not held up, and has nothing to do."""
        serving = chain[1:] if fact.kind == Kind.REQUEST else chain
        if not serving:
            return False
        end, unusual = last_waiter(serving), is_unusual(fact, usual)
        if end.doing is Doing.REMOTE:
            assert end.request
            return bool(end.reason) or (unusual and not end.request.has(Mark.STREAM))
        # Data that is never answered, such as a log, is no request.
        if fact.has(Mark.UNANSWERED) and not usual and fact.kind == Kind.SERVED:
            return False
        if is_held_up(serving) or any(step.workers for step in serving):
            return True
        answered = not fact.flags & (Mark.ONGOING | Mark.UNANSWERED)
        if is_busy(serving):
            served = serving[0].served
            slow_for_server = (
                not usual and served is not None and is_unusual(fact, usual_ns(served, self._lookups))
            )
            return (
                unusual
                or slow_for_server
                or (not usual and serving[0].unread and (answered or fact.count == 1))
            )
        if _has_holder(serving):
            # For a socket with no usual yet: a long poll may have one early answer, but seldom several.
            was_prompt = fact.answers > 1 and fact.usual < _PROMPT_NS
            return unusual or (was_prompt and is_unusual(fact, fact.usual))
        return unusual and end.doing in (Doing.NAPPING, Doing.PARENTING) and not _was_idle(serving)


def _has_holder(chain: Chain) -> bool:
    """A server that took up a request, and then slept until another task let it go on."""
    return any(
        step.doing is Doing.WAITING
        and step.served
        and not step.unread
        and step.served.was_read_by(step.since)
        for at, step in enumerate(chain[:-1])
        if not step.wants_work and not _is_dispatched(chain[at:])
    ) or any(step.doing is Doing.WRITING for step in chain)


def _is_dispatched(chain: Chain) -> bool:
    """A runtime parks its spare threads, and its event loop wakes one for any news. That holds no lock."""
    end = chain[-1]
    is_loop = end.doing is Doing.IDLE and end.syscall.startswith("epoll_")
    is_parked = end.doing in (Doing.WAITING, Doing.ASLEEP) and end.resource_kind is Resource.FUTEX
    return (is_loop or is_parked) and all(step.thread.pid == end.thread.pid for step in chain)


def _was_idle(chain: Chain) -> bool:
    """Whether a server's thread was waiting for work, since before it had the request."""
    return any(
        step.wants_work or not step.served.was_read_by(step.since)
        for step in chain
        if step.doing is Doing.WAITING and step.served and not step.unread
    )


def culprit_of(chain: Chain) -> dict[str, Any]:
    """The columns that name it."""
    end, cause = last_waiter(chain), chain[-1] if chain[-1].doing is Doing.CAUSING else None
    is_victim = end is chain[0]
    if end.doing is Doing.STARVED:
        own = cause and cause.thread.is_related(end.thread)
        return _task(cause, "own" if own else "neighbour") if cause else _thing("unknown", "", "", end)
    if end.doing is Doing.THROTTLED:
        return _thing("throttled", end.thread.cgroup, "quota", None) | {"culprit_cgroup": end.thread.cgroup}
    if end.doing is Doing.INTERRUPTED:
        kind, _, name = end.reason.partition(" ")
        return _thing(kind, name, "interrupt", None)
    if end.doing is Doing.REMOTE:
        return _thing("remote", end.resource, "peer", None)
    if end.doing is Doing.DEADLOCKED:
        return _task(chain[min(1, len(chain) - 2)] if chain[0].thread == end.thread else end, "deadlock")
    if end.doing is Doing.STOPPED:
        sent = _task(cause, "stopped") if cause else _thing("stopped", end.resource, "stopped", None)
        return sent if is_victim else _task(end, "stopped")
    if end.resource_kind is Resource.MEMORY:
        name = (
            end.resource.removeprefix(CGROUP_LIMIT) if end.resource.startswith(CGROUP_LIMIT) else end.reason
        )
        return _task(cause, "memory") if cause else _thing("memory", name, "memory", None)
    if end.doing is Doing.BLOCKED and (cause or is_victim or not end.is_ordinary):
        blocked = _thing("blocked", end.reason or end.syscall, "blocked", None if is_victim else end)
        return _task(cause, "disk") if cause else blocked
    if is_victim and not end.served:  # the holder is not known
        return _thing(end.resource_kind, end.resource, _relation(end), None)
    links = chain[:-1]
    pools = [at for at, step in enumerate(chain) if step.workers]
    if pools and not any(_relation(link) == "lock" for link in links[pools[-1] :]):
        return _task(end, "pool")
    return _task(end, _relation(links[-1]) if links else "own")


def _relation(link: Step) -> str:
    return _LINK_RELATIONS.get(link.resource_kind, "peer" if link.doing is Doing.READING else "lock")


def _thing(kind: str, name: str, relation: str, step: Step | None) -> dict[str, Any]:
    ids = {"culprit_pid": step.thread.pid, "culprit_tid": step.thread.tid} if step and relation else {}
    return {"kind": kind, "name": name, "relation": relation, **ids}


def _task(step: Step, relation: str) -> dict[str, Any]:
    thread = step.thread
    known = {"culprit_pid": thread.pid or thread.tid, "culprit_cgroup": thread.cgroup}
    return _thing("task", thread.comm, relation, step) | known
