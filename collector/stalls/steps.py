"""A step of a chain: one thread, and what it was doing in a span of time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from stallscope.collector.stalls.facts import Fact
from stallscope.collector.stalls.history import Thread
from stallscope.schemas.user_frames import UserStack
from stallscope.schemas.waits import Doing, Resource

MOST_STEPS = 8
# The call itself says that the thread had work to do.
CALLS = (Doing.LOCKING, Doing.WRITING, Doing.CONNECTING, Doing.AWAITING)
HELD_UP = (
    Doing.STARVED,
    Doing.THROTTLED,
    Doing.INTERRUPTED,
    Doing.BLOCKED,
    Doing.RECLAIMING,
    Doing.STOPPED,
    Doing.DEADLOCKED,
)


@dataclass(frozen=True)
class Step:
    thread: Thread
    doing: Doing
    syscall: str = ""
    resource_kind: Resource = Resource.NONE
    resource: str = ""
    reason: str = ""
    percent: int = 0
    unread: bool = False
    workers: int = 0
    stack: UserStack = UserStack()  # noqa: RUF009
    # These are not stored.
    since: int = 0  # when its sleep began
    is_process: bool = False  # only its process is known to be the holder
    wants_work: bool = False  # its stack shows that
    is_ordinary: bool = False  # I/O that neither others nor the device made slow
    request: Fact | None = None  # the one that it sent, or for REMOTE the one that left the host
    served: Fact | None = None

    def record(self) -> dict[str, Any]:
        return {**self.thread._asdict(), **vars(self), **self.stack._asdict()}


Chain = list[Step]


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    above: tuple[Step, ...] = ()  # the steps that waited for this time
    usual_run_ns: int | None = None  # how long the requests in it would usually take

    @property
    def ns(self) -> int:
        return self.end - self.start

    def shared(self, start: int, end: int) -> int:
        return max(0, min(end, self.end) - max(start, self.start))

    def under(self, step: Step, start: int, end: int) -> Span:
        return Span(max(start, self.start), min(end, self.end), (*self.above, step))

    def within(self, start: int, end: int) -> Span:
        return replace(self, start=max(start, self.start), end=min(end, self.end))

    def waiters_from(self, pid: int) -> list[int]:
        """The tids of the last steps above, as far as they are that process's."""
        return [step.thread.tid for step in takewhile(lambda step: step.thread.pid == pid, self.above[::-1])]


def last_waiter(chain: Chain) -> Step:
    return chain[-2] if chain[-1].doing is Doing.CAUSING else chain[-1]


def is_held_up(chain: Chain) -> bool:
    """Whether somebody in it plainly could not go on."""
    end = last_waiter(chain)
    return (end.doing in HELD_UP and not end.is_ordinary) or any(
        step.doing is Doing.LOCKING for step in chain
    )


def is_busy(chain: Chain) -> bool:
    return is_held_up(chain) or last_waiter(chain).doing in (Doing.COMPUTING, Doing.BLOCKED)


def past_same_lock(chain: Chain) -> Chain:
    """A runtime may give each waiter a futex of its own. Only stacks then show who was ahead in the queue."""
    if chain[-1].doing is Doing.DEADLOCKED:
        return chain
    places = [step.doing is Doing.LOCKING and step.reason and step.stack.function() for step in chain]
    return [
        step
        for at, step in enumerate(chain)
        if not (0 < at < len(chain) - 1 and places[at] and places[at] == places[at - 1])
    ]
