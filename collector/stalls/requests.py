"""The links of a chain that are requests: from a client to its server, and from a proxy onwards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from stallscope.collector.pools.rows import ThreadPools
from stallscope.collector.stalls import facts
from stallscope.collector.stalls.facts import Fact, Kind, Mark
from stallscope.collector.stalls.history import History, Thread
from stallscope.collector.stalls.lookups import Lookups
from stallscope.collector.stalls.steps import MOST_STEPS, Chain, Span, Step, is_busy
from stallscope.schemas.waits import Doing, Resource

_MOVED_ON_AFTER = 32  # other answers, after which a server is taken to have set a request aside


class Requests:
    """The two functions go on from a server's thread, or from its processes."""

    def __init__(
        self,
        history: History,
        lookups: Lookups,
        pools: ThreadPools,
        of_thread: Callable[[int, Span], Chain],
        of_processes: Callable[[Sequence[int], Span], Chain],
    ) -> None:
        self._history, self._lookups, self._pools = history, lookups, pools
        self._of_thread, self._of_processes = of_thread, of_processes

    def outbound(self, thread: Thread, span: Span, serving: Fact | None = None) -> Chain:
        """The request of its own that was open over most nearly the same time. Any thread's, if it serves."""
        if len(span.above) >= MOST_STEPS:
            return []
        requests, any_thread = self._history.requests, serving is not None
        own = requests["pid"] == thread.pid if any_thread else requests["tid"] == thread.tid
        sent = list(facts.each(requests[own & (requests["kind"] == Kind.REQUEST.value)]))
        # A process may be its own client, or its client's.
        followed = [step.request.object for step in span.above if step.request] + [serving and serving.peer]
        sent = [fact for fact in sent if fact.object not in followed]

        def likeness(fact: Fact) -> float:
            union = max(min(fact.end, self._history.end), span.end) - (
                min(fact.start, span.start) if any_thread or _is_usual(fact) else span.start
            )
            return span.shared(fact.start, fact.end) / (union if any_thread or _is_usual(fact) else span.ns)

        best = max(reversed(sent), key=likeness, default=None)
        return self.of_request(best, span) if best and likeness(best) >= 0.5 else []

    def of_request(self, fact: Fact, span: Span) -> Chain:
        """From a client to its server."""
        history, lookups = self._history, self._lookups
        resource = lookups.socket(fact)
        step = Step(history.thread(fact.tid), Doing.REQUESTING, "", Resource.SOCKET, resource, request=fact)
        below = replace(span.under(step, fact.start, fact.end), usual_run_ns=span.usual_run_ns)
        requests = history.requests
        other_end = requests[(requests["object"] == fact.peer) & (requests["kind"] == Kind.SERVED.value)]
        found = sorted(facts.each(other_end), key=lambda each: (below.shared(each.start, each.end), each.end))
        if fact.count == 1 and found and 2 * below.shared(found[-1].start, found[-1].end) >= below.ns:
            return [step, *self.of_served(found[-1], below)]
        if found:
            return [step, *self._of_thread(found[-1].tid, below)]
        if not fact.is_local and not lookups.owners(fact.peer):
            return [step, self.remote(fact)]
        if fact.count > 1:
            wakers = [
                sleep.waker for sleep in history.sleeps(fact.tid, below.start, below.end) if sleep.waker
            ]
            if wakers:
                return [step, *self._of_thread(max(set(wakers), key=wakers.count), below)]
        pids = lookups.owners(fact.peer) or [pid for pid in [lookups.server(fact.listener)] if pid]
        chain = self._of_processes(pids or lookups.owners(fact.listener), below)
        # Had the server read it, there would be a fact of that.
        unread = fact.count == 1 and fact.has(Mark.ONGOING)
        return [step, *(replace(first, unread=unread) for first in chain[:1]), *chain[1:]]

    def remote(self, fact: Fact) -> Step:
        address = "" if self._lookups.redact else facts.address_text(fact.peer_address, fact.peer_port)
        reason = "unacknowledged" if fact.has(Mark.UNACKNOWLEDGED) else ""
        return Step(Thread(), Doing.REMOTE, resource=address, reason=reason, request=fact)

    def of_served(self, fact: Fact, span: Span) -> Chain:
        """What a server did while a request was open: before it read it, or after, whichever was longer."""
        history = self._history
        read_at = fact.read_at or (fact.end if fact.count == 1 else fact.start)
        before, after = span.within(fact.start, read_at), span.within(read_at, fact.end)
        if unread := 2 * before.ns > after.ns:
            chain = self._of_thread(fact.other, before)
            if not chain or chain[-1].doing in (Doing.IDLE, Doing.ASLEEP, Doing.UNKNOWN):
                others = self._of_processes([fact.pid], before)
                chain = (
                    others if is_busy(others or chain or [Step(Thread(), Doing.IDLE)]) or not chain else chain
                )
        elif not (chain := self.outbound(history.thread(fact.other), after, fact)):
            chain = self._of_serving(fact, after)
        if not chain:
            return []
        workers = 0
        if unread:
            in_pool = self._pools.busy_workers(fact.other, before.start, before.end)
            workers = in_pool or self._busy_workers(fact, before)
        return [replace(chain[0], unread=unread, workers=workers, served=fact), *chain[1:]]

    def _of_serving(self, fact: Fact, span: Span) -> Chain:
        if fact.meanwhile >= _MOVED_ON_AFTER:
            return [Step(self._history.thread(fact.other), Doing.IDLE)]
        chain = self._of_thread(fact.other, span)
        if fact.tid != fact.other and not (chain and is_busy(chain)):
            handed_over = self._of_thread(fact.tid, span)
            if handed_over and (is_busy(handed_over) or handed_over[0].since >= span.start):
                return handed_over
        return chain

    def _busy_workers(self, fact: Fact, span: Span) -> int:
        """How many threads were serving others at that endpoint, if its own was one of several."""
        requests = self._history.requests
        others = requests[(requests["service"] == fact.service) & (requests["read_at"] > 0)]
        busy: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        for other in facts.each(others):
            busy[other.other].append((other.read_at, other.end))
        workers = {tid for tid, spans in busy.items() if 2 * _covered(spans, span) >= span.ns}
        return len(workers) if len(workers) > 1 and fact.other in workers else 0


def _covered(spans: list[tuple[int, int]], span: Span) -> int:
    covered, position = 0, span.start
    for start, end in sorted(spans):
        covered += span.shared(max(start, position), end)
        position = max(position, end)
    return covered


def _is_usual(fact: Fact) -> bool:
    return fact.answers > 0 and fact.lost < 2 * fact.usual * fact.count
