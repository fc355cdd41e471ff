"""The aggregator's thread that rolls up: each period soon after its end, and an older store's history."""

from __future__ import annotations

import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from stallscope.common.logs import ProblemLog
from stallscope.common.metrics import Metric
from stallscope.common.times import HOUR
from stallscope.store import Store
from stallscope.store.rolling import SETTLED_S

log = logging.getLogger(__name__)

_LOOK_EVERY_S = 100  # a third of a period
_SPREAD_S = 10  # so that of several aggregators, the later find the work done
_STOP_WAIT_S = 60  # systemd waits for 90


class Roller:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._problem = ProblemLog("Reports read the rows meanwhile", "Rolling up again")
        self._seconds, self._backlog = 0.0, 0

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._run, args=(stop,), name="roll up", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(_STOP_WAIT_S)

    def metrics(self) -> list[Metric]:
        return [
            Metric("rollup_seconds_total", "counter", "Time spent rolling up", self._seconds),
            Metric("rollup_backlog_rows", "gauge", "Rows that a pass has yet to roll up", self._backlog),
            Metric("rollup_failing", "gauge", "1 while rolling up fails", bool(self._problem.problem)),
        ]

    def _run(self, stop: threading.Event) -> None:
        late_s = SETTLED_S + 5 + random.uniform(0, _SPREAD_S)
        while not stop.is_set():
            if self._pass(self._store.rolling_up(), stop):
                stop.wait(_LOOK_EVERY_S - (time.time() - late_s) % _LOOK_EVERY_S)
        # The store may next be opened when these rows have expired.
        self._pass(self._store.rolling_up(time.time_ns() - 2 * HOUR, everything=True), None)

    def _pass(self, steps: Iterator[tuple[int, int]], stop: threading.Event | None) -> bool:
        """False if it broke off. A long backlog does, so that the newest periods are not left waiting."""
        began, before = time.monotonic(), self._seconds
        try:
            for done, total in steps:
                self._seconds, self._backlog = before + time.monotonic() - began, total - done
                if stop and stop.is_set():
                    return False
                if stop and time.monotonic() - began > _LOOK_EVERY_S:
                    log.info("Rolling up: about %d rows are left", self._backlog)
                    return False
        except Exception as error:  # a thread that died would let rows expire with no word
            self._problem.report(error)
        else:
            self._backlog = 0
            self._problem.clear()
        return True
