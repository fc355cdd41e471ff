"""What the events of a Linux trace come to."""

import pytest

from stallscope.collector.importers import replay
from stallscope.common.errors import StallscopeError
from tests.collector.importers.support import (
    BASIC,
    BASIC_LIFE,
    ORIGIN_NS,
    SAMPLES,
    Imported,
    line,
    switch,
    wake,
)


def wait_of(imported, tid):
    return next(row for row in imported.intervals(tid) if row["state"] == "wait")


def test_a_wait_is_charged_to_who_held_the_cpu():
    imported = Imported(BASIC)
    assert imported.life(1) == BASIC_LIFE
    assert imported.thieves(1) == {"two": 40}
    assert imported.intervals(1)[0]["time"] == ORIGIN_NS
    assert wait_of(imported, 1)["waker_name"] == "two"
    assert not imported.losses()


def test_what_a_trace_lacks_is_not_zero():
    imported = Imported(BASIC)
    row = next(row for row in imported.rows("thread_windows") if row["tid"] == 1)
    assert (row["irq_ns"], row["migrations"], row["sleeps"][0]["syscall"]) == (None, None, "?")
    assert {imported.probe(name)["state"] for name in ("irq", "stacks", "workqueues")} == {"off"}
    assert "process ids" in imported.probe("sched")["reason"]


@pytest.mark.parametrize(
    "form",
    [
        "tracefs-tgid",
        "tracefs-no-flags",
        "trace-cmd",
        "trace-cmd-raw",
        "trace-cmd-latency",
        "tracefs-latency",
    ],
)
def test_every_form_of_one_real_buffer_agrees(form):
    def totals(name):
        rows = Imported((SAMPLES / f"{name}.txt").read_bytes(), start=ORIGIN_NS).rows("thread_windows")
        counts = {row["tid"]: (row["comm"], row["switches"], row["preemptions"]) for row in rows}
        parts = ("run_ns", "irq_ns", "wait_ns", "blocked_ns", "sleep_ns", "unknown_ns")
        return counts, {(row["tid"], part): row[part] for row in rows for part in parts}

    (counts, times), (expected_counts, expected_times) = totals(form), totals("tracefs")
    assert counts == expected_counts and counts[137][0] == "a b-1 [2]"
    # The latency forms round their times otherwise.
    assert times == pytest.approx(expected_times, abs=10_000 if "latency" in form else 0)


def test_a_real_perf_script():
    text = (SAMPLES / "perf.txt").read_bytes()
    imported = Imported(text)
    assert sum(row["switches"] for row in imported.rows("cpu_windows")) == text.count(b"sched_switch")
    assert imported.trace.skipped["sched_stat_runtime"] == text.count(b"sched_stat_runtime")
    assert (imported.trace.host, imported.rows("health")[0]["machine"]) == ("guest", "x86_64")
    assert not imported.losses()


def test_the_tgid_column_gives_pids():
    with_pids = [text.replace(" [000]", " (    500) [000]") if "one-1" in text else text for text in BASIC]
    assert {row["tid"]: row["pid"] for row in Imported(with_pids).rows("thread_windows")} == {1: 500, 2: 0}


def test_the_plugins_spelling():
    plugin = [
        line(0, 0, "sched_switch:   swapper/0:0 [120] R ==> one:1 [120]"),
        line(10, 1, "sched_switch:   one:1 [120] W ==> a:b [c]:2 [-1]"),
        line(30, 2, "sched_wakeup:   one:1 [120] success=1 CPU:000"),
        line(70, 2, "sched_switch:   a:b [c]:2 [-1] R ==> one:1 [120]"),
        line(100, 1, "sched_switch:   one:1 [120] D|W ==> a:b [c]:2 [-1]"),
    ]
    imported = Imported(plugin)
    assert (imported.life(1), imported.thieves(1)) == (BASIC_LIFE, {"a:b [c]": 40})


@pytest.mark.parametrize(
    ("state", "elsewhere", "expected"),
    [
        *[(state, "S", ("wait", "")) for state in ("R", "R+", "D+", 0, 256, 512, 1024, 2048, 4096)],
        *[(state, "S", ("blocked", "D")) for state in ("D", "D|K", 2, 130)],
        *[(state, "S", ("sleep", "I")) for state in ("I", "D|N", 128, 1026)],
        *[(letter, "S", ("sleep", letter)) for letter in "STtP"],
        *[(state, "S", None) for state in ("X", "Z", "x", 16, 32)],
        (64, 4096, None),
        (64, 256, ("sleep", "P")),
        (512, 4096, ("sleep", "P")),
    ],
)
def test_states_by_letter_and_by_each_kernels_numbers(state, elsewhere, expected):
    trace = [switch(0, 0, 0, 1), switch(10, 1, state, 2), wake(15, 2, 3), switch(20, 2, elsewhere, 3)]
    after = [(row["state"], row["task_state"]) for row in Imported(trace).intervals(1)[1:]]
    assert after == ([expected] if expected else [])


def test_with_no_wakeups_runs_and_preemptions_are_still_known():
    imported = Imported([text for text in BASIC if "wakeup" not in text])
    assert imported.life(1) == [("run", 10), ("unknown", 60), ("run", 30)]
    assert imported.thieves(2) == {"one": 30}
    assert "wake-ups" in imported.probe("sched")["reason"] and not imported.losses()


def test_with_no_migrations_a_wait_that_ends_elsewhere_blames_nobody():
    imported = Imported([*BASIC[:3], switch(70, 0, "R", 1, cpu=1), switch(100, 1, "S", 0, cpu=1)])
    assert (imported.life(1), imported.thieves(1)) == (BASIC_LIFE, {"unknown": 40})
    assert "migrations" in imported.probe("sched")["reason"]


def test_a_migration_splits_the_charge():
    move = line(40, 3, "sched_migrate_task: comm=one pid=1 prio=120 orig_cpu=0 dest_cpu=1", cpu=1)
    imported = Imported([*BASIC[:3], move, switch(70, 3, "S", 1, cpu=1)])
    assert imported.thieves(1) == {"two": 10, "three": 30}


def test_sched_waking_alone_may_come_before_the_thread_has_left():
    early = wake(8, 3, 1, cpu=1, event="sched_waking")
    assert Imported([BASIC[0], early, BASIC[1], *BASIC[3:]]).life(1) == [
        ("run", 10),
        ("wait", 60),
        ("run", 30),
    ]
    real = wake(30, 2, 1, event="sched_waking")
    assert Imported([BASIC[0], early, BASIC[1], real, *BASIC[3:]]).life(1) == BASIC_LIFE


@pytest.mark.parametrize(
    ("events", "waker"),
    [
        ([wake(30, 2, 1, flags="d.s2.")], ("softirq", "?")),
        ([wake(30, 2, 1, flags="")], ("none", "")),
        (
            [
                line(28, 2, "irq_handler_entry: irq=27 name=eth0 rx", flags="d.h1."),
                wake(30, 2, 1, flags="d.h2."),
                line(32, 2, "irq_handler_exit: irq=27 ret=handled", flags="d.h1."),
            ],
            ("irq", "eth0 rx"),
        ),
        ([wake(25, 3, 1, cpu=1, event="sched_waking"), wake(30, 2, 1, flags="d.h2.")], ("task", "three")),
    ],
)
def test_an_interrupt_is_the_waker_not_the_task_that_it_hit(events, waker):
    flags = "d..2." if "d." in events[0] else ""
    wait = wait_of(Imported([text.replace("d..2.", flags) for text in (*BASIC[:2], *events, *BASIC[3:])]), 1)
    assert (wait["waker_kind"], wait["waker_name"]) == waker


def test_nested_interrupts_count_once():
    edges = {
        71: "softirq_entry: vec=3 [action=NET_RX]",
        73: "local_timer_entry: vector=236",
        77: "local_timer_exit: vector=236",
        81: "softirq_exit: vec=3",
    }
    imported = Imported([*BASIC, *(line(us, 1, event) for us, event in edges.items())])
    assert imported.thieves(1) == {"two": 40, "NET_RX": 6, "local_timer": 4}
    assert imported.probe("irq")["reason"].endswith("device interrupts")


def test_a_reused_tid_is_another_thread_and_a_renamed_one_is_not():
    renamed = {1: "new name"}
    trace = [
        *BASIC[:4],
        switch(80, 1, "Z", 2, names=renamed),
        line(85, 2, "sched_process_fork: comm=two pid=2 child_comm=one child_pid=1"),
        wake(90, 2, 1, event="sched_wakeup_new"),
        switch(95, 2, "S", 1),
    ]
    rows = [row for row in Imported(trace).rows("thread_windows") if row["tid"] == 1]
    assert [(row["comm"], row["wait_ns"]) for row in rows] == [("new name", 40_000), ("one", 5000)]


def test_a_thread_that_execs_keeps_its_life_under_its_leaders_tid():
    trace = [
        switch(0, 0, "R", 1),
        switch(10, 1, "Z", 2),
        line(20, 1, "task_rename: pid=1 oldcomm=two newcomm=one oom_score_adj=0"),
        line(30, 1, "sched_process_exec: filename=/bin/one pid=1 old_pid=2"),
        switch(50, 1, "S", 0),
    ]
    rows = Imported(trace).rows("thread_windows")
    assert sorted(row["run_ns"] for row in rows) == [10_000, 40_000]


@pytest.mark.parametrize(
    ("marker", "count"),
    [("CPU:0 [LOST 25 EVENTS]\n", 25), ("CPU:0 [25 EVENTS DROPPED]\n", 25), ("CPU:0 [EVENTS DROPPED]\n", 1)],
)
def test_lost_events_are_a_gap_in_which_nobody_is_blamed(marker, count):
    imported = Imported([*BASIC[:3], marker, *BASIC[3:]])
    assert imported.life(1) == [("run", 10), ("sleep", 20), ("unknown", 39), ("run", 30)]
    assert not imported.thieves(1) and imported.losses() == {"trace_gap": count}


def test_a_ring_that_wrapped_is_a_gap_until_every_cpu_has_begun():
    header = "# entries-in-buffer/entries-written: 6/106   #P:2\n"
    late = ["##### CPU 1 buffer started ####\n", switch(50, 0, "R", 3, cpu=1)]
    imported = Imported([header, *BASIC[:3], *late, *BASIC[3:]])
    assert imported.losses() == {"trace_gap": 100}
    assert not imported.thieves(1) and imported.life(1)[-1] == ("run", 30)


def as_perf(text, offset=0):
    front, event = text.split(": ", 1)
    task, cpu, _, seconds = front.split()
    name, tid = task.split("-")
    return f"{name:>16} {int(tid) + offset}/{int(tid) + offset} {cpu} {seconds}000: sched:{event}"


def test_perfs_lost_record_and_call_chains():
    lost = "     two 2/2 [000] 100.000069000: PERF_RECORD_LOST lost 9\n"
    chain = "\tffffffff81a2 __schedule+0x2e ([kernel.kallsyms])\n\n"
    imported = Imported([*map(as_perf, BASIC[:3]), chain, lost, *map(as_perf, BASIC[3:])])
    assert imported.losses() == {"trace_gap": 9} and not imported.thieves(1)


def test_perfs_own_ids_are_ignored_in_a_pid_namespace():
    imported = Imported([as_perf(text, offset=40) for text in BASIC])
    assert imported.life(1) == BASIC_LIFE
    assert {(row["tid"], row["pid"]) for row in imported.rows("thread_windows")} == {(1, 0), (2, 0)}


def test_a_work_item():
    work = "work struct 00000000a1b2c3d4"
    queue = "workqueue_queue_work: work struct=a1b2c3d4 function=flush workqueue=events req_cpu=8192 cpu=0"
    imported = Imported(
        [
            *BASIC,
            line(25, 2, queue),
            line(25, 2, f"workqueue_activate_work: {work}"),
            line(75, 1, f"workqueue_execute_start: {work}: function flush"),
            line(95, 1, f"workqueue_execute_end: {work}: function flush"),
        ]
    )
    (row,) = imported.rows("work_windows")
    found = [row[name] for name in ("workqueue", "function", "wait_ns", "run_ns")]
    assert found == ["events", "flush", 50_000, 20_000]


def test_priority_lending_names_the_lender():
    lend = line(20, 2, "sched_pi_setprio: comm=one pid=1 oldprio=120 newprio=9")
    back = line(80, 1, "sched_pi_setprio: comm=one pid=1 oldprio=9 newprio=120")
    rows = Imported([*BASIC, lend, back]).rows("priority_changes")
    assert [(row["new_prio"], row["lent"], row["lender_name"]) for row in rows] == [
        (9, 1, "two"),
        (120, 0, ""),
    ]


def test_a_huge_silence_is_not_observed_and_costs_nothing():
    year = 365 * 86_400 * 10**6
    imported = Imported([*BASIC, switch(year, 2, "S", 1), switch(year + 5, 1, "S", 0)])
    assert [row["window_ns"] for row in imported.rows("health")] == [100_001, 5001]
    assert len({batch.header.run for batch in imported.batches}) == 2


def test_a_long_sparse_trace_gets_longer_windows(monkeypatch):
    monkeypatch.setattr(replay, "WINDOWS", ((2, 1), (20, 300)))
    step = 500 * 10**6
    imported = Imported(switch(n * step, 1 + n % 2, "R", 2 - n % 2) for n in range(10))
    assert max(row["window_ns"] for row in imported.rows("health")) == 300 * 10**9
    assert sum(row["run_ns"] for row in imported.rows("thread_windows")) == 9 * step * 1000 + 1


def test_a_clock_that_counts_ticks_is_refused():
    with pytest.raises(StallscopeError, match=r"counts ticks.*trace_clock"):
        Imported([text.replace("100.", "100") for text in BASIC])


@pytest.mark.parametrize(
    ("trace", "placing", "start"),
    [
        (BASIC, {"start": 1_700_000_000 * 10**9}, 1_700_000_000),
        ([text.replace(" 100.", " 1700000001.") for text in BASIC], {}, 1_700_000_001),
        (
            [*BASIC, line(10**6, 1, "tracing_mark_write: trace_event_clock_sync: realtime_ts=1700000003000")],
            {},
            1_700_000_002,
        ),
        (
            ["# reference time: x = 1700000004.000000 (TOD) = 101.000000000 (monotonic)\n", *BASIC],
            {},
            1_700_000_003,
        ),
    ],
)
def test_placing(trace, placing, start):
    assert Imported(trace, **placing).intervals(1)[0]["time"] == start * 10**9


def test_the_run_comes_from_content_host_and_start():
    def run(trace=BASIC, **placing):
        return Imported(trace, **{"host": "a", **placing}).batches[0].header.run

    assert run() == run()
    assert len({run(), run(host="b"), run(start=10**18), run([*BASIC[:-1], switch(100, 1, "S", 2)])}) == 4
