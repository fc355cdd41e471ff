"""Work items whose addresses the kernel printed as zeros or as a placeholder."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.collector.importers.support import US, Imported, line

HIDDEN = "0000000000000000"


def queue(us, function="f", work=HIDDEN):
    fields = f"work struct={work} function={function} workqueue=events req_cpu=8 cpu=0"
    return [
        line(us, 1, f"workqueue_queue_work: {fields}"),
        line(us, 1, f"workqueue_activate_work: work struct {work}"),
    ]


def run(us, function="f", work=HIDDEN, worker=2, length=5):
    return [
        line(us, worker, f"workqueue_execute_start: work struct {work}: function {function}", worker),
        line(us + length, worker, f"workqueue_execute_end: work struct {work}", worker),
    ]


def items(imported):
    rows = sorted(imported.rows("work_spans"), key=lambda row: row["time"])
    return [(row["function"], row["wait_ns"] and row["wait_ns"] // US, row["outcome"]) for row in rows]


def total(imported, column):
    return sum(row[column] for row in imported.rows("work_windows"))


@pytest.mark.parametrize(
    ("lines", "waits"),
    [
        pytest.param([queue(0), queue(5, "g"), run(10, "g"), run(30)], [5, 30], id="two functions"),
        pytest.param([queue(0), run(10), queue(12), run(30)], [10, 18], id="queues itself"),
        pytest.param(
            [queue(0), queue(5), run(10), run(20), queue(30), run(40)], [None, None, 10], id="two pending"
        ),
        pytest.param(
            [queue(0), run(10), run(20), queue(30), run(40)], [None, None, 10], id="one from before"
        ),
        pytest.param([queue(0), queue(5), run(10), queue(20), run(30)], [None, None], id="one cancelled"),
        pytest.param([queue(0), run(2 * 10**6)], [2 * 10**6], id="across windows"),
    ],
)
def test_a_wait_is_given_only_for_the_one_pending_item_of_a_function(lines, waits):
    imported = Imported([text for group in lines for text in group])
    assert [item[1:] for item in items(imported)] == [(wait, "finished") for wait in waits]
    assert total(imported, "queued") == sum("queue_work" in group[0] for group in lines)
    assert [total(imported, column) for column in ("cancelled", "held")] == [0, 0]
    assert total(imported, "run_ns") == 5 * US * len(waits) and not imported.losses()


def test_workers_that_overlap_each_end_their_own_item():
    imported = Imported([*run(0, "f", worker=2, length=30), *run(10, "g", worker=3, length=50)])
    assert {row["function"]: row["run_ns"] for row in imported.rows("work_windows")} == {
        "f": 30 * US,
        "g": 50 * US,
    }


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_hiding_the_addresses_only_ever_takes_waits_away(seed):
    chance, steps = random.Random(seed), []
    pending = set(chance.sample(range(4), chance.randrange(3)))  # from before the trace
    for step in range(30):
        work = chance.randrange(4)
        steps.append((run if work in pending else queue, step, work))
        pending ^= {work}
    steps += [(run, 30 + work, work) for work in pending]

    def imported(address):
        return Imported(
            [t for make, step, work in steps for t in make(10 * step, "fggh"[work], address(work))]
        )

    shown, hidden = items(imported(lambda work: f"{work + 1:016x}")), items(imported(lambda work: HIDDEN))
    assert shown
    for (function, wait, outcome), found in zip(shown, hidden, strict=True):
        assert found in ((function, wait, outcome), (function, None, outcome))
