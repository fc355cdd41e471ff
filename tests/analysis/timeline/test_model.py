"""The timeline that every format is written from. scenes.py has the events."""

from functools import cache

import pytest

from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.timeline.build import read_timeline
from stallscope.analysis.timeline.result.model import NONE
from stallscope.analysis.timeline.result.priorities import priority_changes
from stallscope.analysis.timeline.result.run_queues import queue_lengths
from stallscope.analysis.timeline.result.switches import process_exits
from stallscope.common.errors import StallscopeError
from stallscope.schemas.tables.sched import Cause, State, WakerKind
from tests.analysis.synthetic import MS, T0
from tests.analysis.timeline.scenes import Scene

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def read(store):
    return cache(lambda host, **filters: read_timeline(store, Selection(hosts=[host], top=0, **filters)))


def ms(time):
    return (time - T0) / MS


def life(found, comm, *columns):
    (host,) = found.hosts
    own = host.intervals.take(host.intervals["thread"] == host.threads["comm"].tolist().index(comm))
    rows = own.rows("state", "start", "end", *columns)
    return [(State(state).name.lower(), ms(start), ms(end), *rest) for state, start, end, *rest in rows]


def spans(found):
    return [(ms(start), ms(end)) for start, end in found.pairs()]


def queues(found):
    lengths = queue_lengths(found.hosts[0], found.start, found.end)
    return {
        cpu: [(ms(time), n) for time, n in steps.rows("time", "length")] for cpu, steps in lengths.items()
    }


def test_pieces_are_joined_and_a_sleeper_sleeps_to_the_end(read):
    assert life(read("shop"), "api", "cpu", "began") == [
        ("sleep", 0, 10, 0, Cause.NONE),
        ("wait", 10, 30, 0, Cause.WAKEUP),
        ("wait", 30, 32, 1, Cause.MIGRATE),
        ("run", 32, 36, 1, Cause.SWITCH),
        ("sleep", 36, 100, 1, Cause.SWITCH),
    ]
    assert life(read("shop"), "hog", "irq_ns")[0] == ("run", 0, 52, MS)


def test_a_sleep_is_whole_across_the_windows_in_which_it_has_no_piece(store, read):
    scene = Scene()
    scene.start(1, 0, 5, "napper")
    scene.switch(2, 0, 5, 0, "S")
    scene.wake(95, 0, 5)
    store.insert(scene.batches("nap", 100))
    assert life(read("nap"), "napper") == [("run", 1, 2), ("sleep", 2, 95), ("wait", 95, 100)]


def test_wakers_and_wait_reasons(read):
    assert life(read("shop"), "wal", "waker_kind", "waker_name", "syscall", "reason")[1:4] == [
        ("wait", 5, 7, WakerKind.IRQ, "irq36", "", ""),
        ("run", 7, 12, WakerKind.NONE, "", "", ""),
        ("blocked", 12, 90, WakerKind.NONE, "", "fsync", "journal"),
    ]


def test_a_range_cuts_intervals_and_loans_and_invents_no_switch(read):
    found = read("shop", since=T0 + 38 * MS, until=T0 + 51 * MS)
    assert life(found, "hog", "began", "ended") == [("run", 38, 51, Cause.NONE, Cause.NONE)]
    loans = found.hosts[0].lending.rows("start", "end", "lent")
    assert [(ms(start), ms(end), lent) for start, end, lent in loans] == [(38, 45, 1), (45, 45, 0)]


@pytest.mark.parametrize("filters", [{}, {"comms": ("wal",)}])
def test_run_queues_count_every_thread_whatever_the_filter(read, filters):
    found = queues(read("shop", **filters))
    assert found[0] == [(0, 1), (10, 2), (30, 1), (50, 2), (55, 1)]
    assert found[1] == [(0, 0), (5, 1), (12, 0), (30, 1), (36, 0), (90, 1)]
    assert found[None] == [(0, 1), (5, 2), (10, 3), (12, 2), (36, 1), (50, 2), (55, 1), (90, 2)]


def test_time_with_no_detail_is_a_gap(read):
    found = read("captured")
    assert spans(found.hosts[0].covered) == [(0, 40), (80, 100)]
    assert life(found, "hog") == [("run", 0, 40), ("run", 80, 100)]
    assert life(found, "api")[-1] == ("sleep", 36, 40)
    assert queues(found)[0][-2:] == [(40, NONE), (80, 1)]
    assert "No detail for part of the timeline: captured for 40.0ms. That time is a gap" in found.warnings
    assert [ms(end) for (end,) in found.hosts[0].lending.rows("end")] == [40]


def test_a_cpu_whose_events_were_lost_is_not_idle(read):
    found = read("lossy")
    assert {cpu: spans(known) for cpu, known in found.hosts[0].known.items()} == {
        0: [(0, 2), (10, 100)],
        1: [(0, 60), (70, 100)],
    }
    # The overflow on CPU 1 could have hidden a wake-up for CPU 0.
    assert queues(found)[0] == [(0, 0), (1, 1), (2, NONE), (10, 1), (50, 2), (60, NONE), (70, 1)]
    assert any("never reported" in warning for warning in found.warnings)


def test_a_clock_that_steps_back_lays_nothing_on_top_of_anything(read):
    found = read("stepped")
    assert life(found, "hog") == life(read("shop"), "hog")
    assert "stepped back by 15.0ms" in found.warnings[0]


def test_priority_changes_with_and_without_a_lender(read):
    (host,) = read("shop").hosts
    names = [*host.threads["comm"].tolist(), None]
    rows = priority_changes(host).rows(
        "thread", "start", "end", "old_prio", "new_prio", "lender", "inherited"
    )
    assert [
        (names[t], ms(a), ms(b), old, new, names[lender], pi) for t, a, b, old, new, lender, pi in rows
    ] == [
        ("hog", 35, 45, 120, 110, "api", True),
        ("hog", 45, 45, 110, 120, None, True),
        ("hog", 55, 55, 120, 125, None, False),
    ]


def test_a_lender_whose_tid_is_reused_in_the_window_stays_itself(store):
    scene = Scene()
    scene.start(1, 0, 5, "owner")
    for time, name in ((2, "first"), (6, "second")):
        scene.start(time, 1, 6, name)
        scene.lend(time + 1, 5, 120, 100, lender=6)
        scene.switch(time + 2, 1, 6, 0, "X")
    store.insert(scene.batches("reused", 10))
    rows = store.query("SELECT lender_name FROM priority_lending WHERE host = 'reused' ORDER BY time")
    assert [row["lender_name"] for row in rows] == ["first", "second"]


def test_a_process_exits_with_its_last_thread(store, read):
    scene = Scene()
    scene.start(1, 0, 5, "leader")
    scene.start(2, 1, 6, "early", pid=5)
    scene.switch(3, 1, 6, 0, "X")
    scene.start(4, 1, 7, "last", pid=5)
    scene.switch(5, 0, 5, 0, "X")
    scene.switch(6, 1, 7, 0, "X")
    scene.start(7, 0, 5, "same pid")
    scene.switch(8, 0, 5, 0, "X")
    scene.start(8, 1, 9, "helper", pid=8)  # its leader sleeps unseen
    scene.switch(9, 1, 9, 0, "X")
    store.insert(scene.batches("exits", 10))
    (host,) = read("exits").hosts
    assert host.threads["comm"][host.intervals["thread"][process_exits(host)]].tolist() == [
        "last",
        "same pid",
    ]


def test_two_runs_of_a_host_share_no_thread(store, read):
    for offset in (T0, T0 + 40 * MS):
        scene = Scene()
        scene.start(1, 0, 5, "same")
        store.insert(scene.batches("restarted", 20, clock_offset=lambda offset=offset: offset))
    (host,) = read("restarted").hosts
    assert host.threads["comm"].tolist() == ["same", "same"]
    assert spans(host.covered) == [(0, 20), (40, 60)]


def test_top_keeps_the_longest_stalled(store):
    (host,) = read_timeline(store, Selection(hosts=["shop"], top=2)).hosts
    assert host.threads["comm"][host.threads["selected"]].tolist() == ["api", "wal"]


def test_a_range_too_large_is_refused_with_one_that_fits(store, cli):
    with pytest.raises(StallscopeError, match="the limit is 15") as refused:
        read_timeline(store, Selection(hosts=["shop"]), limit=15)
    offered = refused.value.fix.rpartition("--since ")[2]
    shown = cli.json("timeline", "--host", "shop", "--since", offered)["range"]
    assert f"{shown['since']}..{shown['until']}" == offered
    assert read_timeline(
        store, Selection(hosts=["shop"], since=T0, until=T0 + shown["duration_ns"]), limit=15
    ).hosts
