import gc
import socket
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from stallscope.collector.core.events import Kind as Event
from stallscope.collector.core.events import SleepKey
from stallscope.collector.live.user_stacks import UserStacks
from stallscope.collector.privileged import channel
from stallscope.collector.stalls.choosing import MOST_ROWS
from stallscope.collector.stalls.facts import Kind
from stallscope.collector.stalls.history import History
from tests.collector.core.script import MS, TIMER
from tests.collector.stalls.script import EPOLL_WAIT, FUTEX, NANOSLEEP, READ, Named, Seen, Waits

IN_INODE_LOCK = {"stack": 1, "reason": "inode lock", "syscall": "read", "state": "blocked", "blocked_ns": 1}


def records(script, end, name="victim", **options):
    return script.account(end, **options).rows(name, "stall_windows")


def steps(row):
    return [(step["comm"], step["doing"]) for step in row["steps"]]


def test_a_hang_shows_in_each_window_and_is_one_stall():
    script = Waits("victim", "holder")
    script.flock(1, 200, 3300, holder=2)
    rows = records(script, 5000)
    assert [(row["lost_ns"] // MS, row["ongoing"]) for row in rows] == [
        (800, True),
        (1800, True),
        (2800, True),
        (3100, False),
    ]
    assert {(row["stall"], row["resource"], row["name"], row["waits"]) for row in rows} == {
        (1, "/locks/7", "holder", 1)
    }


def test_a_closed_window_is_freed_without_the_garbage_collector():
    """That runs by the number of objects, and a window is a few large ones."""
    script = Waits("victim", "holder")
    script.flock(1, 200, 3300, holder=2)
    gc.collect()
    gc.disable()
    try:
        assert len(records(script, 5000)) == 4
        assert [each for each in gc.get_objects() if type(each) is History] == []
    finally:
        gc.enable()


@pytest.mark.parametrize(("ms", "count"), [(99, 0), (101, 1)])
def test_a_wait_under_the_threshold_has_no_record(ms, count):
    script = Waits("victim", "holder")
    script.flock(1, 950, 950 + ms, holder=2)
    assert len(records(script, 3000)) == count


def test_short_waits_add_up_across_a_windows_edge():
    script = Waits("victim", "holder")
    for start in range(910, 1090, 30):
        script.flock(1, start, start + 20, holder=2)
    (row,) = records(script, 3000)
    assert (row["lost_ns"] // MS, row["waits"], row["span_ns"] // MS) == (120, 6, 170)


def test_the_one_ahead_in_the_queue_is_not_the_holder():
    script = Waits("victim", "ahead", "holder")
    script.flock(2, 100, 800, holder=3)
    script.flock(1, 110, 810, holder=2)
    assert steps(records(script, 1000)[-1]) == [("victim", "locking"), ("holder", "computing")]


@pytest.mark.parametrize(("born", "blamed"), [(50, "opener"), (700, "holder")])
def test_a_process_that_began_after_the_wait_did_not_inherit_the_lock(born, blamed):
    script = Waits("victim", "holder")
    script.sleep(1, 100, 600, NANOSLEEP, interrupt=TIMER)
    script.fact(Kind.LOCK_POLLED, start=100, end=600, count=10, tid=1, pid=1, name=7, other=2, peer=9)
    script.switch(590, 2, 2, 0, "X")
    script.start(born, 0, 3, "opener")
    with patch.object(Named, "owners", return_value=[3]):
        assert records(script, 1000)[-1]["name"] == blamed


def test_nobody_is_blamed_across_a_gap():
    script = Waits("victim", "holder")
    script.flock(1, 200, 900, holder=2)
    script.gaps.append((2, 300, 800))
    assert records(script, 1000) == []


def test_stalls_past_a_windows_bound_are_counted_and_each_service_keeps_its_worst():
    script = Waits("holder", *["many"] * 60, "few")
    for tid in range(2, 62):
        script.flock(tid, 100, 900, holder=1)
    script.flock(62, 100, 250, holder=1)
    collected = script.account(1000)
    assert len(collected.tables["stall_windows"]) == MOST_ROWS
    assert len(collected.rows("few", "stall_windows")) == 1
    assert collected.losses() == {"stall_bound": 61 - MOST_ROWS}


def test_timeouts_on_one_futex_are_one_wait_for_whoever_ends_it():
    script = Waits("victim", "holder")
    for start in range(100, 700, 5):
        script.sleep(1, start, start + 4.9, FUTEX, SleepKey.TIMED | 9, interrupt=TIMER)
    script.sleep(1, 700, 702, FUTEX, SleepKey.TIMED | 9, by=2)
    (row,) = records(script, 1000)
    assert (row["lost_ns"] // MS, row["evidence"], row["name"], row["relation"]) == (
        602,
        "rhythm",
        "holder",
        "lock",
    )


@pytest.mark.parametrize("window_ms", [1000, 2000])
def test_retries_are_one_wait_though_it_is_sometimes_slow_to_try_again(window_ms):
    script = Waits("victim", "holder")
    for start in range(100, 1700, 5):
        if start % 400 not in (380, 385):
            script.sleep(1, start, start + 4.9, FUTEX, SleepKey.TIMED | 9, interrupt=TIMER)
    script.sleep(1, 1700, 1702, FUTEX, SleepKey.TIMED | 9, by=2)
    row = records(script, 2000, window_ms=window_ms)[-1]
    assert (row["span_ns"] // MS, row["stalled"], row["name"]) == (1602, True, "holder")


@pytest.mark.parametrize(("pause", "name"), [(6, "holder"), (200, "")])
def test_a_long_try_for_a_lock_is_for_whoever_ends_the_next_if_that_follows_at_once(pause, name):
    script = Waits("victim", "holder")
    script.sleep(1, 100, 1100, FUTEX, SleepKey.TIMED | 9, interrupt=TIMER)
    script.sleep(1, 1100 + pause, 1500, FUTEX, SleepKey.TIMED | 9, by=2)
    script.user_stacks = Seen([(200, 1, 9), (1400, 1, 9)], 1, ("take_gil", "python3.11+0x10"))
    (row,) = records(script, 2000, window_ms=2000)
    assert (row["evidence"], row["relation"], row["name"]) == ("stack", "lock", name)


def test_the_same_holds_for_a_try_inside_a_request_though_the_last_has_no_stack():
    script = Waits("victim", "holder")
    script.sleep(1, 100, 1100, FUTEX, SleepKey.TIMED | 9, interrupt=TIMER)
    script.sleep(1, 1106, 1500, FUTEX, SleepKey.TIMED | 9, by=2)
    request = {"tid": 1, "pid": 1, "other": 1, "object": 7, "peer": 8, "answers": 9, "usual": 1}
    script.fact(Kind.SERVED, start=99, read_at=99.5, end=1501, lost=1402, **request)
    script.user_stacks = Seen([(200, 1, 9)], 1, ("take_gil", "python3.11+0x10"))
    (row,) = records(script, 2000, window_ms=2000)
    assert (row["evidence"], row["relation"], row["name"]) == ("request", "lock", "holder")


@pytest.mark.parametrize("key", [0, SleepKey.TIMED | 10])
@pytest.mark.parametrize("end", [1700, 2500])
def test_a_timer_that_wakes_into_a_lock_was_stalled_only_from_then(key, end):
    script = Waits("victim", "holder")
    script.sleep(1, 100, 1400, FUTEX, SleepKey.TIMED | 9, interrupt=TIMER)
    script.sleep(1, 1400.1, end, FUTEX, key, by=2)
    script.user_stacks = Seen([(1600, 1, 10)], 1, ("take_gil", "python3.11+0x10"))
    row = records(script, 3000, window_ms=2000)[-1]
    assert (round(row["lost_ns"] / MS), row["name"]) == (end - 1400, "holder")


def test_a_try_that_goes_on_is_one_wait_with_those_before_it():
    script = Waits("victim", "holder")
    for start in (100, 900, 1700):
        script.sleep(1, start, start + 799.9, FUTEX, SleepKey.TIMED | 9, interrupt=TIMER)
    script.user_stacks = Seen([(200, 1, 9), (1900, 1, 9)], 1, ("take_gil", "python3.11+0x10"))
    row = records(script, 3000, window_ms=2000)[0]
    assert (row["lost_ns"] // MS, row["ongoing"]) == (1900, True)


@pytest.mark.parametrize(("key", "stalls"), [(0, 0), (SleepKey.MUTEX, 1)])
def test_a_wait_for_a_condition_is_not_taken_for_the_wait_for_its_mutex_that_follows(key, stalls):
    script = Waits("victim", "holder")
    script.sleep(1, 100, 800, FUTEX, key, by=2)
    script.sleep(1, 800.01, 800.1, FUTEX, SleepKey.MUTEX, by=2)
    script.fact(Kind.MUTEX, start=100, end=800.11, tid=1, pid=1, syscall=FUTEX, object=7)
    assert sum(row["stalled"] for row in records(script, 1000)) == stalls


def test_a_thief_is_not_given_the_stack_in_which_it_slept():
    script = Waits("victim", "hog")
    script.switch(1, 2, 2, 0, "S", FUTEX)
    script.wake(99, 2, 1)
    script.switch(100, 1, 1, 2, "R")
    script.switch(400, 1, 2, 1, "S", FUTEX)
    script.switch(410, 1, 1, 0, "R")
    script.wake(420, 2, 1)
    script.switch(420.1, 1, 0, 2)
    script.switch(700, 1, 2, 1, "R")
    script.user_stacks = Seen([(405, 2, 9)], 2, ("wait_for_work", "hog+0x10"))
    (row,) = records(script, 750)
    assert [(step["comm"], step["user_frames"]) for step in row["steps"]] == [("victim", ""), ("hog", "")]


def test_a_kernel_locks_holder_is_named_though_a_longer_block_was_still_going_on():
    def blocked(script, start, end):
        script.switch(start, 1, 1, 0, "D", READ)
        script.wake(end, 1, 1, by=2)
        script.switch(end + 0.001, 1, 0, 1)

    script = Waits("victim", "holder")
    blocked(script, 300, 1001)
    blocked(script, 1005, 1200)
    with patch.object(History, "rows", lambda *_, **__: [IN_INODE_LOCK]):
        first, second = records(script, 2000)
    assert (first["name"], second["name"], second["stall"]) == ("inode lock", "holder", first["stall"])


def test_one_that_mostly_works_between_its_timeouts_is_not_waiting():
    script = Waits("victim", "holder")
    for start in range(100, 700, 15):
        script.sleep(1, start, start + 4.9, FUTEX, SleepKey.TIMED | 9, interrupt=TIMER)
    script.sleep(1, 700, 702, FUTEX, SleepKey.TIMED | 9, by=2)
    assert records(script, 1000) == []


def test_many_short_waits_for_a_mutex_are_an_episode():
    script = Waits("victim", "holder")
    for start in range(100, 900):
        script.sleep(1, start, start + 0.9, FUTEX, SleepKey.MUTEX, by=2)
    (row,) = records(script, 1000)
    assert (row["evidence"], row["name"]) == ("call", "holder")
    assert row["lost_ns"] == pytest.approx(720 * MS, rel=0.15)


@pytest.mark.parametrize(("pause", "stalled"), [("computing", True), ("napping", False)])
def test_a_stream_that_breaks_off_is_a_stall_only_if_its_producer_was_busy(pause, stalled):
    script = Waits("victim", "producer")
    for start in range(10, 200, 10):
        script.sleep(1, start, start + 9, READ, by=2)
    script.sleep(1, 200, 900, READ, by=2)
    if pause == "napping":
        script.sleep(2, 201, 899, NANOSLEEP, interrupt=TIMER)
    assert [row["name"] for row in records(script, 1000) if row["stalled"]] == ["producer"] * stalled


@pytest.mark.parametrize("own_wait", [0, 60])
def test_a_starved_backend_is_found_through_a_middle_that_once_waited_for_a_cpu_itself(own_wait):
    script = Waits("victim", "middle", "backend", "hog")
    script.switch(1, 4, 4, 0, "R")
    if own_wait:
        script.switch(10, 2, 2, 4, "R")
        script.switch(10 + own_wait, 2, 4, 2, "R")
    for start in range(100, 900, 200):
        script.sleep(1, start, start + 154, READ, by=2)
        script.sleep(2, start + 1, start + 153, READ, by=3)
        script.fact(Kind.PIPE_READ, tid=2, syscall=READ, start=start + 1, end=start + 153.01)
        script.switch(start + 2, 3, 3, 4, "R")
        script.switch(start + 150, 3, 4, 3, "R")
    (row,) = records(script, 1000)
    assert [name for name, _ in steps(row)] == ["victim", "middle", "backend", "hog"]
    assert (row["stalled"], row["lost_ns"] // MS) == (True, 4 * 152)


def behind_a_starved_holder(starts, turn_ms):
    """In each wait of 240 ms the holder has the CPU for a quarter of every turn."""
    script = Waits("victim", "holder", "hog")
    script.switch(1, 3, 3, 0, "R")
    for start in starts:
        script.sleep(1, start, start + 240, FUTEX, by=2)
        for turn in range(start, start + 240, turn_ms):
            script.switch(turn + 0.1, 2, 2, 3, "R")
            script.switch(turn + 0.1 + 0.75 * turn_ms, 2, 3, 2, "R")
    return script


@pytest.mark.parametrize("turn_ms", [4, 6, 40])
def test_a_holders_waits_count_in_full_though_they_are_shorter_than_a_tick(turn_ms):
    (row,) = records(behind_a_starved_holder([100, 400, 700], turn_ms), 1000)
    assert (row["stalled"], row["name"], row["waits"]) == (True, "hog", 3)
    assert row["lost_ns"] / MS == pytest.approx(3 * 180, rel=0.1)


@pytest.mark.parametrize("starts", [[500, 800], [200, 500, 800]])
def test_a_wait_that_goes_on_at_a_windows_end_joins_those_before_it(starts):
    rows = records(behind_a_starved_holder(starts, 40), 2000)
    assert {row["stall"] for row in rows} == {rows[-1]["stall"]}
    assert (rows[-1]["stalled"], rows[-1]["name"], rows[-1]["waits"]) == (True, "hog", len(starts))


@pytest.mark.parametrize(
    ("call", "usual", "meanwhile", "stalled"),
    [
        (None, 1, 0, True),
        (NANOSLEEP, 1, 0, True),
        (NANOSLEEP, 600, 0, False),  # it always takes so long
        (EPOLL_WAIT, 1, 0, False),  # a long poll
        (None, 1, 5000, False),  # the same, on a server that is busy with others
    ],
)
def test_a_long_request_is_a_stall_only_if_it_is_unusual_and_its_server_was_at_it(
    call, usual, meanwhile, stalled
):
    script = Waits("victim", "server")
    script.sleep(1, 100, 800, READ, by=2)
    if call:
        script.sleep(2, 102, 799, call, interrupt=TIMER)
    request = {"start": 100, "end": 800, "lost": 700, "usual": usual, "answers": 50}
    script.fact(Kind.REQUEST, tid=1, pid=1, object=11, peer=12, **request)
    script.fact(
        Kind.SERVED, tid=2, other=2, pid=2, object=12, peer=11, read_at=101, meanwhile=meanwhile, **request
    )
    found = [(row["name"], row["relation"]) for row in records(script, 1000) if row["stalled"]]
    assert found == [("server", "peer")] * stalled


@pytest.mark.parametrize(("pid", "call", "stalled"), [(2, EPOLL_WAIT, 0), (2, READ, 1), (3, EPOLL_WAIT, 1)])
def test_a_server_that_its_own_event_loop_wakes_had_set_the_request_aside(pid, call, stalled):
    script = Waits("victim", "server")
    script.start(0, 0, 3, "waker", pid=pid)
    script.sleep(1, 100, 800, READ, by=2)
    script.sleep(2, 102, 799, FUTEX, by=3)
    script.switch(102, 0, 3, 0, "S", call)
    script.wake(798, 0, 3, interrupt=TIMER)
    script.switch(798.001, 0, 0, 3)
    request = {"start": 100, "end": 800, "lost": 700, "usual": 1, "answers": 50}
    script.fact(Kind.REQUEST, tid=1, pid=1, object=11, peer=12, **request)
    script.fact(Kind.SERVED, tid=2, other=2, pid=2, object=12, peer=11, read_at=101, **request)
    (row,) = records(script, 1000)
    assert (steps(row)[-1], row["stalled"]) == (("waker", "idle"), stalled)


@pytest.mark.parametrize(("pid", "last"), [(1, ("other", "napping")), (2, ("victim", "deadlocked"))])
def test_a_wait_for_its_own_file_lock_is_a_deadlock_only_with_no_other_thread(pid, last):
    script = Waits("victim")
    script.start(0, 0, 2, "other", pid=pid)
    script.switch(50, 0, 2, 0, "S", NANOSLEEP)
    script.flock(1, 100, 2500, holder=1)
    row = records(script, 2000)[-1]
    assert (row["stalled"], steps(row)) == (True, [("victim", "locking"), last])


def test_a_process_that_is_its_own_client_is_followed_once():
    script = Waits("client")
    script.add(0, 2, Event.RUNNING)
    script.start(0, 2, 2, "server", pid=1)
    script.sleep(1, 100, 600, READ, by=2)
    script.sleep(2, 101, 599, NANOSLEEP, interrupt=TIMER)
    usual = {"start": 100, "end": 600, "lost": 500, "usual": 1, "answers": 9, "pid": 1}
    script.fact(Kind.REQUEST, tid=1, object=7, peer=8, **usual)
    script.fact(Kind.SERVED, tid=2, other=2, object=8, peer=7, read_at=100.5, **usual)
    chains = {
        tuple(step["doing"] for step in row["steps"]) for row in script.account(1000).tables["stall_windows"]
    }
    assert chains == {("requesting", "napping"), ("napping",)}


def test_while_the_unwinder_is_slow_the_waits_that_go_on_are_still_looked_at():
    ours, keepers = socket.socketpair()
    line = UserStacks()
    line.connect(SimpleNamespace(call=lambda _: ours.detach()))
    line.meanwhile = lambda: channel.send(keepers, 77)  # the answer comes only once this has run
    with keepers, closing(line):
        assert len(line.copies()) == 0 and line.unwinder_pid == 77


def test_a_collector_that_stops_waits_for_the_unwinder_once_and_not_for_each_window(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("stallscope.collector.live.user_stacks.time", clock)
    ours, keepers = socket.socketpair()
    line = UserStacks()
    line.connect(SimpleNamespace(call=lambda _: ours.detach()))

    def answer_after_six_seconds():
        clock.now += 6
        channel.send(keepers, 77)

    line.meanwhile = answer_after_six_seconds
    with keepers, closing(line):
        line.hurry()
        for _window in range(5):
            line.copies()
    assert clock.now == 12
