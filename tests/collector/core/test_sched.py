import itertools

import pytest

from stallscope.collector.core.events import Flag, Kind, TaskState
from tests.collector.core.script import MS, TIMER, Script

VICTIM, HOG, THIRD = 10, 20, 30


def test_an_idle_host_has_no_victim_and_no_thief():
    script = Script()
    script.interrupt(100, 101, 0, TIMER)
    script.thread(VICTIM, "victim", 200)
    script.wake(200, 0, VICTIM)
    script.switch(202, 0, 0, VICTIM)
    script.switch(203, 0, VICTIM, 0, "S")
    result = script.account(500)
    assert [row["comm"] for row in result.tables["thread_windows"]] == ["victim"]
    assert result.thieves("victim") == {"wakeup": 2}
    assert result.parts("victim") == {"wait": 2, "run": 1, "sleep": 297}


def test_a_hog_that_runs_while_the_target_sleeps_is_no_thief():
    script = Script()
    script.start(0, 0, VICTIM, "victim")
    script.thread(HOG, "hog")
    script.wake(10, 0, HOG)
    script.switch(10, 0, VICTIM, HOG, "S")
    script.switch(400, 0, HOG, 0, "S")
    script.wake(450, 0, VICTIM)
    script.switch(450, 0, 0, VICTIM)
    assert script.account(500).thieves("victim") == {}


def test_a_wakeup_while_preempted_with_a_sleep_state_set_leaves_one_whole_wait():
    script = Script()
    script.start(0, 0, VICTIM, "victim")
    script.thread(HOG, "hog")
    script.wake(10, 0, HOG)
    script.switch(10, 0, VICTIM, HOG)
    script.wake(30, 0, VICTIM)
    script.switch(50, 0, HOG, VICTIM, "S")
    result = script.account(100)
    assert result.thieves("victim") == {"hog": 40}
    assert result.rows("victim")[0]["longest_wait_ns"] == 40 * MS


def test_a_wakeup_before_it_has_left_the_cpu_invents_no_wait():
    script = Script()
    script.start(0, 0, VICTIM, "victim")
    script.wake(10, 0, VICTIM)
    script.switch(30, 0, VICTIM, 0, "S")
    result = script.account(100)
    assert result.parts("victim") == {"run": 30, "sleep": 70}
    assert result.losses() == {}


@pytest.mark.parametrize(
    ("state", "after"),
    [
        ("R", {"wait": 90}),
        ("D", {"blocked": 90}),
        ("X", {}),
        *((s, {"sleep": 90}) for s in ("S", "I", "T", "TRACED", "P")),
    ],
)
def test_each_state_is_classed(state, after):
    script = Script()
    script.start(0, 0, VICTIM, "victim")
    script.switch(10, 0, VICTIM, 0, state)
    assert script.account(100).parts("victim") == {"run": 10, **after}


@pytest.mark.parametrize("birth_recorded", [True, False])
def test_a_reused_tid_is_another_thread(birth_recorded):
    script = Script()
    script.start(0, 0, VICTIM, "first", cgroup=1)
    script.switch(10, 0, VICTIM, 0, "X")
    if birth_recorded:
        script.thread(VICTIM, "second", 20)
    script.wake(20, 0, VICTIM)
    script.rename(20, VICTIM, "second")
    script.switch(25, 0, 0, VICTIM)
    result = script.account(100)
    (first,), (second,) = result.rows("first"), result.rows("second")
    assert first["thread"] != second["thread"] and first["cgroup"] != second["cgroup"]
    assert (result.parts("first"), result.parts("second")) == ({"run": 10}, {"wait": 5, "run": 75})


@pytest.mark.parametrize("both_notice", [False, True])
def test_a_thread_that_execs_and_takes_its_leaders_tid_stays_one_thread(both_notice):
    script = Script()
    script.start(0, 0, 100, "leader")
    script.start(0, 1, 101, "worker", pid=100)
    for _ in range(1 + both_notice):
        script.add(20, 1, Kind.SWAP_TIDS, tid=100, other=101)
    script.rename(21, 100, "program")
    script.switch(22, 0, 101, 0, "X")
    script.switch(60, 1, 100, 0, "S")
    result = script.account(100)
    assert result.parts("program") == {"run": 60, "sleep": 40}
    assert result.parts("leader") == {"run": 22}
    assert [(row["pid"], row["tid"]) for row in result.rows("program")] == [(100, 100)]
    assert not result.rows("worker") and result.losses() == {}


def test_a_wait_that_migrates_is_charged_to_each_cpus_holder():
    script = Script()
    script.start(0, 0, HOG, "hog")
    script.start(0, 1, THIRD, "third")
    script.thread(VICTIM, "victim")
    script.wake(10, 0, VICTIM, new=True)
    script.migrate(40, VICTIM, to=1)
    script.switch(50, 1, THIRD, VICTIM, "S")
    result = script.account(100)
    assert result.thieves("victim") == {"hog": 30, "third": 10}
    assert [result.rows(name)[0]["migrations"] for name in ("victim", "third")] == [1, 0]
    assert sum(bar["count"] for bar in result.rows("victim")[0]["waits"]) == 1


def test_threads_spinning_or_queued_at_the_start_count_from_the_first_window():
    script = Script(cpus=0)
    script.thread(HOG, "hog", 1, flags=0)
    script.add(1, 0, Kind.RUNNING, other=HOG, flags=Flag.IF_UNKNOWN)
    script.thread(VICTIM, "victim", 2, flags=0)
    script.add(2, 0, Kind.FOUND, tid=VICTIM, flags=TaskState.R)
    script.add(3, 0, Kind.RUNNING, other=0, flags=Flag.IF_UNKNOWN)
    result = script.account(2500, start=500)
    assert [row["wait_ns"] / MS for row in result.rows("victim")] == [500, 1000, 500]
    assert [row["longest_wait_ns"] / MS for row in result.rows("victim")] == [500, 1500, 2000]
    assert result.thieves("victim") == {"hog": 2000}
    assert result.parts("hog") == {"run": 2000}


def test_a_ring_overflow_is_unknown_and_nobody_is_blamed_across_it():
    script = Script()
    script.start(0, 0, HOG, "hog")
    script.start(0, 1, THIRD, "third")
    script.thread(VICTIM, "victim")
    script.wake(10, 0, VICTIM)
    script.gaps.append((0, 20, 60))
    script.switch(70, 0, HOG, VICTIM)
    result = script.account(100)
    assert result.parts("victim") == {"wait": 10, "unknown": 50, "run": 30}
    assert result.thieves("victim") == {"hog": 10}
    assert result.parts("hog") == {"run": 20, "unknown": 50, "wait": 30}
    assert result.parts("third") == {"run": 100}


def test_after_an_overflow_the_census_restores_sleepers_and_ends_those_that_exited():
    script = Script()
    for tid, name in ((VICTIM, "sleeper"), (THIRD, "gone")):
        script.start(0, 0, tid, name, birth=tid)
        script.switch(0, 0, tid, 0, "S")
    script.gaps.append((1, 100, 200))
    script.thread(VICTIM, "sleeper", 300, flags=0, birth=VICTIM)
    script.add(300, 0, Kind.FOUND, tid=VICTIM, flags=TaskState.S)
    script.censuses.append((299, 301))
    result = script.account(3000)
    assert result.parts("sleeper") == {"sleep": 800, "unknown": 200}
    assert [row["time"] for row in result.rows("gone")] == [0]
    assert [row["comm"] for row in result.tables["thread_lives"]] == ["sleeper"]


def test_a_switch_that_the_kernel_did_not_report_is_unknown_counted_and_blames_nobody():
    script = Script()
    script.start(0, 0, THIRD, "withheld")
    for tid, name in ((VICTIM, "victim"), (HOG, "hog")):
        script.thread(tid, name)
        script.wake(0, 0, tid)
    script.switch(40, 0, HOG, VICTIM, "S")
    result = script.account(100)
    assert result.thieves("victim") == {"unknown": 40}
    assert result.parts("withheld") == {"unknown": 100}
    assert result.parts("hog") == {"unknown": 40, "sleep": 60}
    assert result.losses() == {"unreported": 1}


def test_a_migration_is_no_sign_that_a_wait_went_on():
    script = Script()
    script.start(0, 0, HOG, "hog")
    script.thread(VICTIM, "victim")
    script.wake(10, 0, VICTIM, new=True)
    script.migrate(80, VICTIM, to=1)
    script.switch(90, 1, VICTIM, 0, "S")
    result = script.account(100)
    assert (result.parts("victim"), result.thieves("victim")) == ({"unknown": 80, "sleep": 10}, {})


def test_a_thread_whose_exit_was_lost_waits_for_nobody_and_ends_when_its_tid_is_reused():
    script = Script()
    script.start(0, 0, HOG, "hog")
    script.thread(VICTIM, "first")
    script.wake(10, 0, VICTIM, new=True)
    script.start(50, 1, VICTIM, "second")
    result = script.account(100)
    assert (result.parts("first"), result.losses()) == ({"unknown": 40}, {"unreported": 1})


def test_a_busy_cpu_does_not_keep_another_from_exposing_a_switch_after_the_windows_edge():
    script = Script()
    script.start(0, 0, HOG, "hog")
    for step in range(1000):
        script.interrupt(1000 + step / 100, 1000.005 + step / 100, 1, TIMER)
    script.switch(1020, 0, THIRD, 0, "S")
    assert script.account(1000).parts("hog") == {"unknown": 1000}


def test_an_event_older_than_the_watermark_is_counted_as_late():
    script = Script()
    script.start(0, 0, VICTIM, "victim")
    accountant, result = script.open()
    accountant.feed(script.array())
    accountant.advance(50 * MS, all_the_way=True)
    script.events.clear()
    script.wake(49, 1, HOG)
    accountant.feed(script.array())
    accountant.finish(100 * MS)
    assert result.losses() == {"late": 1}


def test_a_quota_is_blamed_for_its_waits_and_a_task_only_for_what_follows():
    script = Script()
    script.start(0, 0, VICTIM, "victim", cgroup=7)
    script.thread(THIRD, "sibling", cgroup=7)
    script.wake(5, 0, THIRD, group=7)
    script.thread(HOG, "innocent")
    script.wake(10, 0, HOG)
    script.throttle(10, 0, 7, begins=True)
    script.switch(10, 0, VICTIM, HOG, group=7)
    script.throttle(90, 0, 7, begins=False)
    script.switch(93, 0, HOG, VICTIM)
    result = script.account(100)
    assert result.thieves("victim") == {"/group7": 80, "innocent": 3}
    assert result.thieves("sibling") == {"victim": 12, "/group7": 80, "innocent": 3}


def test_a_thousand_runnable_threads_make_short_rows_with_exact_sums():
    script = Script(cpus=1)
    tids = range(100, 1100)
    for tid in tids:
        script.thread(tid, "own" if tid < 400 else "crowd", pid=100 if tid < 400 else tid)
        script.wake(0, 0, tid)
    for step, (leaves, follows) in enumerate(itertools.pairwise([0, *tids, *tids])):
        script.switch(step / 2, 0, leaves, follows)
    result = script.account(1000)
    assert max(len(row["thieves"]) for row in result.tables["thread_windows"]) <= 10
    assert result.thieves("own") == pytest.approx({"own": 300 * 299, "crowd": 300 * 700})


def test_a_step_of_the_wall_clock_moves_rows_but_changes_no_duration():
    script = Script()
    script.start(0, 0, HOG, "hog")
    offsets = itertools.chain([5000 * MS] * 2, itertools.repeat(3250 * MS))
    result = script.account(3000, clock_offset=lambda: next(offsets))
    assert [(row["time"] / MS, row["run_ns"] / MS) for row in result.rows("hog")] == [
        (5000, 1000),
        (6000, 1000),
        (5250, 750),
        (6000, 250),
    ]
    keys = {
        (b.header.clock_offset_ns, rows["time"][0])
        for b in result.batches
        for rows in b.tables
        if rows.table.name == "health"
    }
    assert len(keys) == 4


def test_a_waker_that_has_already_exited_is_named_and_makes_no_new_thread():
    script = Script()
    script.start(0, 1, VICTIM, "parent")
    script.switch(1, 1, VICTIM, 0, "S")
    script.start(0, 0, THIRD, "child")
    script.switch(10, 0, THIRD, 0, "X")
    script.wake(11, 1, VICTIM, by=THIRD)
    script.switch(12, 1, 0, VICTIM)
    result = script.account(100)
    (wait,) = [row for row in result.rows("parent", "thread_intervals") if row["state"] == "wait"]
    assert (wait["waker_kind"], wait["waker_name"]) == ("task", "child")
    assert len(result.tables["thread_windows"]) == 2


def test_a_name_cut_inside_a_character_stays_text():
    script = Script()
    script.start(0, 0, VICTIM, "ééééééééé".encode()[:15])
    assert script.account(10).tables["thread_windows"][0]["comm"] == "ééééééé\\xc3"


def test_slots_and_names_are_reused_under_churn():
    script = Script(cpus=1)
    for tid in range(1, 3000):
        script.start(tid, 0, tid, f"job{tid}")
        script.switch(tid + 0.5, 0, tid, 0, "X")
    accountant, result = script.open(window_ms=100)
    accountant.feed(script.array())
    accountant.finish(3000 * MS)
    rows = result.tables["thread_windows"]
    assert [(row["comm"], row["thread"]) for row in sorted(rows, key=lambda row: row["tid"])] == [
        (f"job{tid}", tid) for tid in range(1, 3000)
    ]
    assert accountant._core.state_bytes() < 100_000  # 3,000 threads alone would take 384,000


def test_a_large_census_changes_only_what_is_new():
    script = Script(cpus=1)
    for time in (0, 1500):
        for tid in range(100, 200):
            reborn = time and tid == 150
            name = "renamed" if time and tid == 160 else f"t{tid}"
            script.thread(
                tid, name, time, flags=0, birth=tid + 1000 * reborn, cgroup=1 + (time and tid == 170)
            )
            script.add(time, 0, Kind.FOUND, tid=tid, flags=TaskState.D)
    rows = [row for row in script.account(3000).tables["thread_windows"] if row["time"] == 2000 * MS]
    changed = [
        row
        for row in rows
        if (row["comm"], row["cgroup"]) != (f"t{row['tid']}", "/group1") or row["thread"] > 100
    ]
    assert len(rows) == 100 and sorted(row["tid"] for row in changed) == [150, 160, 170]
