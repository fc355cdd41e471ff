"""Traces that lack CPUs, tasks or odd events, and whole ones that could be taken for such."""

import random
from collections import Counter
from itertools import pairwise
from unittest.mock import patch

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from stallscope.collector.importers import replay, sorter
from tests.collector.importers.hosts import Host, about_tasks, in_tasks, on_cpus, printed
from tests.collector.importers.support import BASIC, BASIC_LIFE, ORIGIN_NS, Imported, line, switch, wake

pytestmark = pytest.mark.slow

S = 10**6
PARTS = ("run_ns", "irq_ns", "wait_ns", "blocked_ns", "sleep_ns", "unknown_ns")
seeds = st.integers(0, 10**6)
left_out = st.sets(st.sampled_from(["sched_waking", "sched_wakeup", "sched_migrate_task"]))


def totals(imported):
    found = Counter(imported.losses())
    for row in imported.rows("thread_windows"):
        # A window that a thread sleeps through has no row, so sleep is taken from the intervals.
        found.update({(row["tid"], part): row[part] or 0 for part in PARTS if part != "sleep_ns"})
        found.update({(row["tid"], thief["name"] or thief["kind"]): thief["ns"] for thief in row["thieves"]})
    for row in imported.rows("cpu_windows"):
        found.update({("cpu", row["cpu"], part): row[part] or 0 for part in ("task_ns", "idle_ns", "irq_ns")})
    return +found


def with_holes(events, chance):
    return [event for event in events if chance.random() > 0.1]


RECORDERS = {
    "whole": lambda events, chance: events,
    "some CPUs": lambda events, chance: on_cpus(events, chance.sample(range(3), chance.choice([1, 2]))),
    "perf -p": lambda events, chance: in_tasks(events, {1, 2}),
    "set_event_pid": lambda events, chance: about_tasks(events, {1, 2}),
    "holes": with_holes,
}


@pytest.mark.parametrize("recorder", RECORDERS)
@settings(max_examples=25)
@given(seeds, left_out, st.integers(0, 10**9), st.booleans())
def test_where_a_window_or_a_block_ends_changes_no_answer(recorder, seed, without, shift, lossy):
    chance = random.Random(seed)
    lines = printed(RECORDERS[recorder](Host(seed).events, chance), without)
    assume(any("sched_switch" in text for text in lines))
    if lossy:
        lines.insert(chance.randrange(len(lines)), f"CPU:{chance.randrange(3)} [LOST 3 EVENTS]\n")
    with patch.object(replay, "WINDOWS", ()):
        in_one_window = Imported(lines)
    assert len(in_one_window.rows("health")) == 1
    with patch.object(sorter, "OUTPUT_RECORDS", 16), patch.object(sorter, "PAGE_RECORDS", 4):
        in_many = Imported(lines, start=ORIGIN_NS + shift)
    assert totals(in_many) == totals(in_one_window)
    assert in_many.trace.advice == in_one_window.trace.advice


@settings(max_examples=60)
@given(seeds, left_out, st.integers(1, 150), st.sampled_from([30, 400_000]), st.booleans())
def test_a_whole_trace_is_never_taken_for_a_partial_one(seed, without, length, longest_us, filtered):
    events = Host(seed, longest_us=longest_us).events[:length]
    if filtered:
        events = [event for event in events if "wak" not in event.name or event.tid == 1]
    lines = printed(events, without)
    assume(any("sched_switch" in text for text in lines))
    with patch.object(replay, "WINDOWS", ()):
        imported = Imported(lines)
    assert imported.trace.advice == []
    if not filtered and not without:
        assert not imported.losses()
        assert {row["state"] for row in imported.rows("thread_intervals")} <= {
            "run",
            "wait",
            "sleep",
            "blocked",
        }


def states_at(imported, tid, times):
    rows = imported.intervals(tid)
    return [
        next((r["state"] for r in rows if 0 <= t - r["time"] < r["duration_ns"]), "unknown") for t in times
    ]


@pytest.mark.parametrize("recorder", [in_tasks, about_tasks])
@settings(max_examples=20)
@given(seeds, st.booleans())
def test_a_trace_of_some_tasks_says_nothing_that_the_whole_one_denies(recorder, seed, balances):
    events = Host(seed, threads=8, steps=300, longest_us=1000, balances=balances).events
    whole, part = Imported(printed(events)), Imported(printed(recorder(events, {1, 2})))
    assume(part.trace.advice)
    for tid in range(1, 9):
        edges = sorted({row["time"] for trace in (whole, part) for row in trace.intervals(tid)})
        times = [(start + end) // 2 for start, end in pairwise(edges)]
        for said, truth in zip(states_at(part, tid, times), states_at(whole, tid, times), strict=True):
            assert said in (truth, "unknown")
        if balances and recorder is in_tasks:
            continue  # nothing shows that other tasks moved a waiting thread away and back
        truth = whole.thieves(tid)
        assert all(us <= truth[name] for name, us in part.thieves(tid).items() if name != "unknown")


def move(us, current, origin, target, cpu=0):
    return line(
        us, current, f"sched_migrate_task: comm=one pid=1 prio=120 orig_cpu={origin} dest_cpu={target}", cpu
    )


PREEMPTED = [switch(0, 0, "R", 1), switch(10, 1, "R", 2)]
BACK = [switch(2 * S, 2, "S", 1), switch(2 * S + 30, 1, "S", 0)]


@pytest.mark.parametrize(
    ("events", "middle"),
    [
        pytest.param(
            [*PREEMPTED, move(2 * S - 5, 2, 1, 0)],
            [("unknown", 2 * S - 15), ("wait", 5)],
            id="pulled away unseen",
        ),
        pytest.param(
            [*BASIC[:2], wake(30, 2, 1, target=1), move(2 * S - 5, 2, 1, 0)],
            [("unknown", 2 * S - 15), ("wait", 5)],
            id="woken onto it",
        ),
        pytest.param(
            [*BASIC[:2], wake(2 * S - 9, 2, 1, target=1, event="sched_waking"), move(2 * S - 5, 2, 1, 0)],
            [("unknown", 2 * S - 19), ("wait", 9)],
            id="last ran there",
        ),
        pytest.param(
            [*PREEMPTED, wake(20, 2, 3, target=1), switch(30, 2, "S", 0), switch(S, 0, "R", 2)],
            [("unknown", 2 * S - 10)],
            id="its CPU went idle",
        ),
    ],
)
def test_time_on_a_cpu_with_no_events_is_unknown(events, middle):
    imported = Imported([*events, *BACK])
    assert imported.life(1) == [("run", 10), *middle, ("run", 30)]
    assert imported.trace.advice[0].startswith("It has events only from CPU 0.")


def test_perfs_header_tells_of_cpus_that_nothing_else_names():
    def header(ids):
        return [
            "# nrcpus online : 4\n",
            f"# event : name = sched:sched_switch, , id = {{ {ids} }}, type = 2\n",
        ]

    lines = [*PREEMPTED, switch(20, 0, "R", 3, cpu=2), switch(30, 0, "R", 4, cpu=3), wake(50, 2, 5)]
    assert Imported([*header("7, 8, 9, 10"), *lines]).life(1) == [("run", 10), ("wait", 40)]
    partial = Imported([*header("7, 8, 9"), *lines])
    assert partial.life(1) == [("run", 10), ("unknown", 40)] and "CPUs 0,2-3." in partial.trace.advice[0]


def test_a_preempted_thread_whose_cpu_idles_was_throttled_or_ran_on_a_silent_one():
    idled = [*PREEMPTED, switch(30, 2, "S", 0), switch(S, 0, "R", 2)]
    throttled = Imported(["cpus=1\n", *idled, *BACK])
    assert throttled.life(1)[1] == ("wait", 2 * S - 10) and throttled.trace.advice == []
    either = Imported(["cpus=2\n", *idled, *BACK])
    assert either.life(1)[1] == ("unknown", 2 * S - 10) and "CPU 0" not in either.probe("sched")["reason"]
    assert either.trace.advice[0].startswith("Of 2 CPUs it has events from CPU 0, and the rest")
    assert Imported(["cpus=2\n", *idled]).life(1)[1] == ("unknown", S - 10)
    masked = Imported(["cpus=2\n", *idled, wake(2 * S - 5, 2, 1), *BACK])
    assert masked.life(1)[1] == ("unknown", 2 * S - 10) and "CPU 0" in masked.probe("sched")["reason"]


def test_a_trace_that_ends_before_an_idle_cpu_answers_is_whole():
    imported = Imported([*BASIC, wake(110, 2, 3, target=5), wake(150, 2, 4)])
    assert imported.life(1) == [*BASIC_LIFE, ("blocked", 50)] and imported.life(3) == [("unknown", 40)]
    assert imported.trace.advice == []


def test_a_cpu_with_only_skipped_events_was_recorded():
    tick = line(S, 3, "sched_stat_runtime: comm=three pid=3 runtime=5 [ns]", cpu=1)
    imported = Imported([*BASIC[:2], wake(30, 2, 1, target=1), tick, wake(2 * S, 2, 4)])
    assert imported.life(1)[2:] == [("wait", 2 * S - 30)] and imported.trace.advice == []


def test_a_task_that_perf_lets_go_of_as_it_exits_was_still_recorded():
    lines = [switch(0, 1, "R", 2), switch(10, 2, "S", 0), switch(20, 1, "S", 0), switch(30, 2, "R", 1)]
    imported = Imported([*lines, switch(50, 2, "R", 3), switch(60, 2, "S", 0)])
    assert imported.life(2) == [("run", 10), ("unknown", 50)] and "some tasks" in imported.trace.advice[0]


def test_lines_that_are_there_twice_are_no_filter():
    imported = Imported([text for text in BASIC for _ in range(2)])
    assert (imported.life(1), imported.thieves(1), imported.trace.advice) == (BASIC_LIFE, {"two": 40}, [])


def test_one_missed_switch_costs_only_its_own_stay_and_is_counted_where_it_shows():
    imported = Imported([*PREEMPTED, switch(3 * S, 3, "S", 1), switch(3 * S + 30, 1, "S", 0)])
    assert imported.life(1) == [("run", 10), ("wait", 3 * S - 10), ("run", 30)]
    assert (imported.life(2), imported.thieves(1)) == ([("unknown", 3 * S + 20)], {"unknown": 3 * S - 10})
    assert [len(row["losses"]) for row in imported.rows("health")] == [0, 0, 0, 1]
    assert imported.trace.advice == []


def test_a_sleep_whose_wakeup_was_filtered_out_is_unknown_in_every_window():
    imported = Imported([*BASIC[:2], wake(20, 2, 3), *BACK])
    assert imported.life(1) == [("run", 10), ("unknown", 2 * S - 10), ("run", 30)]
