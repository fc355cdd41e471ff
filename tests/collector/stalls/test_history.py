"""The core's history against its own intervals, on random schedules."""

import numpy as np
import pytest

from stallscope.collector.core._native import Core
from stallscope.collector.core.accountant import Accountant, Wanted
from stallscope.collector.core.events import join
from stallscope.collector.stalls.history import STATE_BITS, STAY, time_within
from stallscope.schemas.tables.sched import Cause, State
from tests.collector.core.schedules import Scheduler
from tests.collector.core.script import MS
from tests.collector.stalls.script import Waits


class Listener:
    def __init__(self):
        self.intervals, self.windows = [], []

    def on_slice(self, sliced):
        found = sliced.tables["intervals"]
        columns = [
            sliced.threads.tid[found["slot"]],
            *(found[n] for n in ("state", "start", "duration_ns", "earlier_ns", "ended")),
        ]
        self.intervals += zip(*(column.tolist() for column in columns), strict=True)

    def on_window(self, window):
        self.windows.append(window)


def schedule(seed):
    scheduler = Scheduler(seed, 3, 12)
    return scheduler.run(600, ties=False), scheduler.time + 5


@pytest.mark.parametrize("room", [64, 8192])
@pytest.mark.parametrize("seed", range(8))
def test_it_has_just_the_stays_that_meet_a_tick_and_the_sleeps_that_are_long_enough(seed, room):
    (script, end), core, listener = schedule(seed), Core(), Listener()
    core.limit(stays=room)
    core.keep_history()
    accountant = Accountant(listener, core, lambda *ids: "", Wanted(detail=True), 0, 10**12, lambda: 0)
    accountant.feed(script.array())
    accountant.finish(end * MS)
    (tables,) = (window.tables for window in listener.windows)
    tick, shortest = (int(tables["history"][name][0]) for name in ("tick_ns", "shortest_sleep_ns"))

    def kept(name):
        stays = tables[name]["record"].view(STAY)
        columns = stays["tid"], stays["bits"] & STATE_BITS, stays["start"], stays["end"]
        return sorted(zip(*(column.tolist() for column in columns), strict=True))

    assert kept("samples") == sorted(
        (tid, state, start, start + ns)
        for tid, state, start, ns, _, _ in listener.intervals
        if state != State.SLEEP and start // tick != (start + ns) // tick
    )
    assert kept("ended_sleeps") == sorted(
        (tid, state, start - earlier, start + ns)
        for tid, state, start, ns, earlier, ended in listener.intervals
        if state >= State.BLOCKED and ended == Cause.WAKEUP and earlier + ns >= shortest
    )
    assert 0 < len(kept("samples")) <= room + 3 * (room // 32)


@pytest.mark.parametrize("seed", range(12))
def test_a_record_of_any_schedule_lies_inside_its_run_and_loses_no_more_than_its_length(seed):
    script, end = schedule(seed)
    waits = Waits()
    waits.events = script.events
    rows = waits.account(end, window_ms=300).tables["stall_windows"]
    assert rows
    for row in rows:
        begins = row["time"] + row["began_offset_ns"]
        assert 0 <= begins < begins + row["span_ns"] <= row["time"] + row["window_ns"]
        assert row["lost_ns"] <= row["span_ns"] and row["steps"][0]["tid"] == row["tid"]


@pytest.mark.parametrize("seed", range(20))
def test_time_within_is_the_sum_of_overlaps(seed):
    chance = np.random.default_rng(seed)
    stays = join([np.zeros(8, STAY)])
    stays["start"], stays["end"] = (10**15 + np.sort(chance.choice(1000, 16, replace=False))).reshape(-1, 2).T
    starts, ends = 10**15 + np.sort(chance.integers(-50, 1050, (2, 30)), axis=0)
    overlaps = np.minimum(ends[:, None], stays["end"]) - np.maximum(starts[:, None], stays["start"])
    assert time_within(stays, starts, ends).round().tolist() == overlaps.clip(0).sum(axis=1).tolist()
