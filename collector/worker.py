"""Jobs that may wait, on a thread of their own, so that the loop that drains the rings never does."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from stallscope.collector.privileged.priority import NICE

Job = Callable[[], object]

_MOST_HELD_BYTES = 1 << 20


class Bell:
    """Readable, for `poll`, from `ring` until `answer`."""

    def __init__(self) -> None:
        self._descriptor = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)

    def fileno(self) -> int:
        return self._descriptor

    def ring(self) -> None:
        os.eventfd_write(self._descriptor, 1)

    def answer(self) -> None:
        with suppress(BlockingIOError):
            os.eventfd_read(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)


class Worker:
    """One other thread gives it jobs. With none waiting, it calls `meanwhile` until that returns false.

    The thread starts with the first job, since a process can give up its privileges only while it has one.
    """

    def __init__(self, name: str, on_failure: Job, meanwhile: Callable[[], bool] | None = None) -> None:
        self._on_failure, self._meanwhile = on_failure, meanwhile
        self._jobs: queue.SimpleQueue[tuple[Job, int] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._failure: BaseException | None = None
        self._bytes_given = self._bytes_done = 0  # each has one writer
        self._held: list[tuple[Job, int]] = []
        self._bytes_held = 0

    @property
    def backlog_bytes(self) -> int:
        return self._bytes_given - self._bytes_done

    def put(self, job: Job, nbytes: int = 0, at_once: bool = True) -> None:
        """Waking the thread costs more than a small job, so one that need not run `at_once` awaits others."""
        self._held.append((job, nbytes))
        self._bytes_held += nbytes
        if at_once or self._bytes_held > _MOST_HELD_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._thread.ident is None:
            self._thread.start()
        self._bytes_given += self._bytes_held
        for entry in self._held:
            self._jobs.put(entry)
        self._held, self._bytes_held = [], 0

    def raise_failure(self) -> None:
        """After a job has failed, no other is run."""
        if self._failure:
            raise self._failure

    def wait(self) -> None:
        """For the jobs given so far."""
        done = threading.Event()
        self.put(done.set)
        while not done.wait(0.1):
            self.raise_failure()

    def close(self) -> None:
        """After the jobs given so far."""
        if self._thread.is_alive():
            self._jobs.put(None)
            self._thread.join()

    def _work(self) -> None:
        try:
            with high_priority():
                while self._do_next():
                    while self._meanwhile and self._jobs.empty() and self._meanwhile():
                        pass
        except BaseException as failure:
            self._failure = failure
            self._on_failure()

    def _do_next(self) -> bool:
        if entry := self._jobs.get():
            entry[0]()
            self._bytes_done += entry[1]
        return entry is not None


@contextmanager
def high_priority(inherited: bool = False) -> Iterator[None]:
    """For this thread. A host is most worth tracing when it is overloaded, and it must keep up even then."""
    before = os.getpriority(os.PRIO_PROCESS, 0)
    with suppress(OSError):
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            if not inherited and before > NICE:  # or it is being inherited already
                os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
            os.setpriority(os.PRIO_PROCESS, 0, min(before, NICE))
    try:
        yield
    finally:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, before)
