"""Written-out workers through the real core, against counting by hand at every millisecond."""

from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallscope.analysis.shared.selection import Selection
from stallscope.collector.core.events import Kind as Event
from stallscope.collector.core.events import SleepKey
from tests.analysis.reports import answer
from tests.collector.core.script import MS
from tests.collector.stalls.script import FUTEX, NANOSLEEP, Seen, Waits
from tests.store.servers import new_store

END, QUEUE, OTHER, PID = 3000, 0x1000, 0x2000, 1
# What a worker does next and for how long. Parks that are short and close together are taken as one.
steps = st.lists(
    st.tuples(st.sampled_from(["park", "nap", "wait", "run"]), st.sampled_from([20, 40, 130, 700])),
    max_size=8,
)


def played(workers, window_ms, lost=None):
    """The pool's rows, and what each worker did in each millisecond."""
    script, copies, states = Waits("main"), [], []
    for tid, own in enumerate(workers, 2):
        script.add(0, tid, Event.RUNNING)
        script.start(0, tid, tid, f"worker-{tid}", pid=PID)
        states.append(["run"])
        for state, ms in [("park", 20), ("park", 20), *own, ("park", END)]:
            start, end = len(states[-1]), len(states[-1]) + ms
            states[-1] += [state] * ms + ["run"]
            if state != "run":
                script.sleep(tid, start, end, NANOSLEEP if state == "nap" else FUTEX, by=1)
                copies += [(start + 10, tid, QUEUE if state == "park" else OTHER)] * (state != "nap")
    script.user_stacks, script.gaps = Seen(copies, PID), [lost] if lost else []
    rows = script.account(END, window_ms=window_ms).tables["thread_pool_windows"]
    return rows, [each[:END] for each in states]


@settings(max_examples=60)
@given(st.lists(steps, min_size=2, max_size=4), st.sampled_from([100, 250, 1000, END]))
def test_a_pools_times_and_saturations_are_exact_wherever_windows_end(workers, window_ms):
    rows, states = played(workers, window_ms)
    flat = [state for each in states for state in each]
    assert {(row["pool"], row["threads"]) for row in rows} == {("worker", len(workers))}
    assert sum(row["parked_ns"] for row in rows) == flat.count("park") * MS
    assert sum(row["blocked_ns"] for row in rows) == (flat.count("nap") + flat.count("wait")) * MS
    assert sum(row["running_ns"] for row in rows) == flat.count("run") * MS
    assert sum(worker["started"] for row in rows for worker in row["workers"]) == len(workers)

    expected, at = {}, 0
    for is_full, same in groupby("park" not in now for now in zip(*states, strict=True)):
        length = len(list(same))
        expected |= {at * MS: length * MS} if is_full and length >= 100 else {}
        at += length
    found = {}
    for row in rows:
        for piece in row["saturations"]:
            start = row["time"] + piece["offset_ns"] - piece["earlier_ns"]
            found[start] = found.get(start, 0) + piece["ns"]
    assert found == expected


def test_no_saturation_is_told_across_lost_events():
    rows, _ = played([[("nap", 700)]] * 2, 1000, lost=(2, 300, 400))
    assert not rows[0]["observed"] and rows[0]["unknown_ns"] and not any(row["saturations"] for row in rows)


@pytest.mark.unsanitized
def test_workers_that_start_after_a_saturation_are_no_part_of_it(tmp_path):
    script = Waits("main")
    for cpu in (2, 3, 4):
        script.add(0, cpu, Event.RUNNING)
    script.start(0, 2, 2, "iou-wrk-1", pid=PID)
    script.switch(1, 2, 2, 0, "S", group=SleepKey.FOR_WORK)
    script.wake(100, 2, 2, by=1)
    script.switch(100, 2, 0, 2)
    script.switch(600, 2, 2, 0, "S", group=SleepKey.FOR_WORK)
    for tid in (3, 4):
        script.start(700, tid, tid, "iou-wrk-1", pid=PID)
    with new_store(tmp_path) as store:
        store.insert(script.account(1000).batches)
        (span,) = answer("workqueues", store, Selection(since=0, pids=[PID]))["saturations"]
    assert (span["duration_ns"], span["meanwhile"]) == (500 * MS, "its 1 worker was computing")
