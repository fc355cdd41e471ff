import pytest

from stallscope.collector.probes.workqueues.events import TraceSource, WorkFlag
from stallscope.collector.probes.workqueues.items import Labels
from stallscope.schemas.pools import NO_POOL
from stallscope.schemas.tables.workqueues import SLOWEST_KEPT
from tests.collector.probes.workqueues.script import WorkScript, ms, stories, total

A, B, C = 0xFFFF888000001000, 0xFFFF888000002000, 0xFFFF888000003000
FIRST, SECOND = 10, 11


@pytest.fixture
def script():
    script = WorkScript()
    script.worker(0, 0, FIRST)
    script.worker(0, 1, SECOND)
    return script


def test_a_run_splits_into_on_cpu_blocked_and_preempted_across_windows(script):
    script.thread(20, "hog")
    script.queue(10, A, "flush", cpu=1, by=SECOND)
    script.begin(15, A, "flush", FIRST)
    script.switch(20, 0, FIRST, 0, "S")
    script.wake(320, 0, FIRST)
    script.switch(322, 0, 0, FIRST)
    script.wake(325, 0, 20)
    script.switch(325, 0, FIRST, 20)
    script.switch(425, 0, 20, FIRST, "S")
    script.end(426, A, FIRST)
    collected = script.account(500, window_ms=100)

    (row,) = collected.tables["work_spans"]
    assert [ms(row[f"{part}_ns"]) for part in ("wait", "on_cpu", "blocked", "preempted")] == [5, 9, 300, 102]
    assert (row["workqueue"], row["pool"], row["comm"]) == ("events", "cpu0", "kworker/0:10")
    assert (row["origin"], row["queuer_comm"]) == ("task", "kworker/1:11")
    assert ms(total(collected, "run_ns")) == 411
    assert [ms(stall.ns) for stall in script.stalls] == [85, 185, 285, 385, 411]


def test_an_item_frees_itself_and_its_address_is_reused_while_it_still_runs(script):
    script.queue(1, A, "free_me")
    script.begin(2, A, "free_me", FIRST)
    script.queue(3, A, "newcomer", cpu=1)
    script.run(4, 5, A, "newcomer", SECOND, cpu=1)
    script.end(9, A, FIRST)
    assert stories(script.account(20)) == [("free_me", "finished", 1, 7), ("newcomer", "finished", 1, 1)]


def test_an_item_requeues_itself(script):
    script.queue(1, A, "again")
    script.begin(2, A, "again", FIRST)
    script.queue(3, A, "again", by=FIRST)
    script.end(5, A, FIRST)
    script.run(7, 8, A, "again", FIRST)
    assert stories(script.account(20)) == [("again", "finished", 1, 3), ("again", "finished", 4, 1)]


def test_an_interrupt_requeues_an_item_just_before_its_start_is_reported(script):
    script.queue(1, A, "hot")
    script.queue(4, A, "hot")
    script.run(5, 6, A, "hot", FIRST, flags=WorkFlag.REQUEUED)
    script.run(7, 8, A, "hot", FIRST)
    assert stories(script.account(20)) == [("hot", "finished", 4, 1), ("hot", "finished", 3, 1)]


def test_a_cancelled_item_lends_its_wait_to_no_later_use_of_its_address(script):
    script.queue(1, A, "cancelled")
    script.queue(2, B, "on_stack")
    script.queue(500, A, "cancelled")
    script.run(501, 502, A, "cancelled", FIRST)
    script.run(600, 601, B, "wq_barrier_func", FIRST)  # a barrier is never reported as queued
    collected = script.account(700)
    assert stories(collected) == [
        ("cancelled", "cancelled", 0, None),
        ("on_stack", "cancelled", 0, None),
        ("cancelled", "finished", 1, 1),
        ("wq_barrier_func", "finished", None, 1),
    ]
    assert not collected.tables["work_stalls"]
    assert max(row["max_backlog"] for row in collected.tables["pool_windows"]) == 1


def test_a_pending_item_is_a_stall_and_a_cancelled_one_is_forgotten(script):
    script.queue(10, A, "stuck")
    script.queue(10, B, "cancelled")
    script.queue(10, C, "cancelled_later")
    script.stays_queued(A, 10, 999)
    script.stays_queued(C, 10, 150)
    collected = script.account(400, polls=(50, 160, 250, 350), window_ms=100)
    assert stories(collected, "work_stalls") == [
        *(("stuck", "pending", wait, None) for wait in (90, 190, 290, 390)),
        *(("cancelled_later", state, 90, None) for state in ("pending", "pending", "cancelled")),
    ]
    assert [row["max_backlog"] for row in collected.tables["pool_windows"]] == [2, 1, 1, 1]
    assert total(collected, "cancelled") == 2
    assert [ms(stall.ns) for stall in script.stalls] == [150, 240, 340]  # as far as the polls confirmed


def test_an_item_that_a_worker_has_taken_but_not_started_keeps_its_wait(script):
    script.queue(10, A, "taken")
    script.run(150, 151, A, "taken", FIRST)
    assert stories(script.account(300, window_ms=100)) == [("taken", "finished", 140, 1)]


def test_a_trace_cannot_vouch_for_pending_items_but_matches_them_when_they_start():
    script = WorkScript(source=TraceSource())
    script.worker(0, 0, FIRST)
    script.queue(10, A, "slow", pool=NO_POOL)
    script.queue(10, B, "perhaps_cancelled", pool=NO_POOL)
    script.run(450, 451, A, "slow", FIRST, pool=NO_POOL)
    collected = script.account(600, window_ms=100)
    assert stories(collected, "work_stalls") == [("slow", "finished", 440, 1)]
    assert [(row["pool"], row["started_backlog"]) for row in collected.tables["work_spans"]] == [("", None)]
    assert total(collected, "cancelled") == 0


def test_max_active_holds_an_item_back_even_if_its_own_worker_queued_it(script):
    script.queue(1, A, "ordered")
    script.begin(2, A, "ordered", FIRST)
    script.queue(3, B, "ordered", by=FIRST, held=True)
    script.end(6, A, FIRST)
    script.activate(6, B, by=FIRST)
    script.run(7, 8, B, "ordered", FIRST)
    collected = script.account(20)
    assert [ms(row["held_ns"]) for row in collected.tables["work_spans"]] == [0, 3]
    assert (total(collected, "held"), total(collected, "max_held", "pool_windows")) == (1, 1)


def test_a_window_edge_between_queueing_and_activation_holds_nothing_back(script):
    script.queue(99.999, A, "prompt", held=True)
    script.activate(100.001, A)
    script.run(101, 102, A, "prompt", FIRST)
    assert total(script.account(200, window_ms=100), "held") == 0


def test_nothing_is_matched_across_a_ring_overflow(script):
    script.queue(1, A, "waiting")
    script.queue(2, B, "running")
    script.begin(3, B, "running", FIRST)
    script.gaps.append((1, 10, 20))
    script.queue(12, C, "inside")
    script.end(25, B, FIRST)
    script.run(30, 31, A, "waiting", FIRST)
    script.run(32, 33, C, "inside", FIRST)
    collected = script.account(40)
    assert [row[2:] for row in stories(collected) if row[1] == "finished"] == [(None, 1), (None, 1)]
    assert (total(collected, "started"), ms(total(collected, "wait_ns"))) == (3, 1)


def test_an_unreported_end_is_a_loss_and_no_run(script):
    script.begin(1, A, "no_end", FIRST)
    script.run(500, 501, B, "next", FIRST)
    collected = script.account(600)
    assert [row[:2] for row in stories(collected)] == [("no_end", "lost"), ("next", "finished")]
    assert collected.losses()["unreported"] == 1
    assert not collected.tables["work_stalls"]


def test_a_bh_item_nests_in_a_workers_item(script):
    script.begin(1, A, "outer", FIRST)
    script.run(2, 3, B, "bottom_half", 0)
    script.end(5, A, FIRST)
    collected = script.account(10)
    assert [(row["tid"], ms(row["on_cpu_ns"])) for row in collected.tables["work_spans"]] == [
        (FIRST, 4),
        (0, 1),
    ]


def test_workers_are_counted_by_pool_but_impostors_are_not():
    script = WorkScript()
    script.worker(10, 0, 30, "kworker/u8:3", new=True)
    script.start(10, 1, 31, "kworker/1:0")
    script.rename(150, 30, "kworker/dying")
    script.switch(151, 0, 30, 0, "X")
    rows = script.account(200, window_ms=100).tables["pool_windows"]
    assert [(r["pool"], r["created"], r["exited"], r["max_workers"]) for r in rows] == [
        ("u8", 1, 0, None),
        ("u8", 0, 1, None),
    ]


def test_a_crowd_of_waiters_hides_neither_the_long_run_nor_its_own_size(script):
    script.begin(80, A, "culprit", FIRST)
    for number in range(40):
        script.queue(1 + number, B + 64 * number, "waiter")
        script.stays_queued(B + 64 * number, 0, 999)
    rows = script.account(100).tables["work_stalls"]
    assert sorted(row["function"] for row in rows) == ["culprit"] + ["waiter"] * SLOWEST_KEPT
    assert {row["slow_items"] for row in rows} == {41}


def test_memory_is_bounded_and_the_oldest_item_keeps_its_name(script, monkeypatch):
    monkeypatch.setattr(Labels, "MOST", 3)
    for number in range(20):
        script.queue(1 + number, A + 64 * number, f"function{number}", queue=f"queue{number}")
        script.stays_queued(A + 64 * number, 0, 250)
    script.run(250, 251, A, "function0", FIRST)
    collected = script.account(300, window_ms=100, followed_items=5)
    assert collected.losses() == {"shed": 15}
    assert stories(collected)[0] == ("function0", "finished", 249, 1)
