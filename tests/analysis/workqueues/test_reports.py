"""Written-out events, through the collector and a real store, to the command's output."""

import json
from contextlib import nullcontext

import pytest

from stallscope.cli.main import run
from stallscope.collector.probes.workqueues.events import WorkFlag
from tests.analysis.synthetic import T0, Run, pick
from tests.collector.probes.workqueues.script import MS, WorkScript
from tests.store.servers import new_store

HOSTILE = "[red]'\"\x1b[2J{x}"


def hogged():
    """A hog keeps CPU 0's worker from its item. On CPU 1, a slow item holds up an ordered queue."""
    script = WorkScript()
    script.worker(0, 0, 10)
    script.switch(1, 0, 10, 0, "I")
    script.start(5, 0, 50, "hog")
    script.queue(10, 1, "vmstat_update", "mm_percpu_wq")
    script.wake(10, 0, 10)
    script.stays_queued(1, 10, 260)
    script.switch(259.999, 0, 50, 10, "S")
    script.run(260, 261, 1, "vmstat_update", 10)
    script.switch(262, 0, 10, 0, "X")

    script.worker(15, 1, 11, new=True)
    script.queue(20, 2, "slow", HOSTILE, cpu=1, by=11, pool=1)
    script.begin(21, 2, "slow", 11, cpu=1, pool=1)
    script.queue(22, 3, "behind", HOSTILE, cpu=1, by=11, pool=1, held=True)
    script.stays_queued(3, 22, 145)
    script.switch(23, 1, 11, 0, "D")
    script.wake(140, 1, 11)
    script.switch(141, 1, 0, 11)
    script.end(142, 2, 11, cpu=1)
    script.activate(142, 3, cpu=1, by=11)
    script.begin(145, 3, "behind", 11, cpu=1, pool=1, flags=WorkFlag.RESCUER)
    script.wake(146, 1, 60)
    script.switch(146, 1, 11, 60)
    script.switch(147, 1, 60, 11, "S")
    script.end(148, 3, 11, cpu=1)
    script.switch(149, 1, 11, 0, "I")
    script.queue(280, 4, "left_over", pool=1)
    script.stays_queued(4, 280, 999)
    return script


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with new_store(tmp_path_factory.mktemp("workqueues")) as store:
        for host, detail in (("db", "always"), ("quiet", "off")):
            store.insert(
                hogged().account(300, window_ms=100, clock_offset=T0, host=host, detail=detail).batches
            )
        store.insert(Run("unprobed").window(0).batches)
        yield store


@pytest.fixture
def command(store, capsys, monkeypatch):
    monkeypatch.setattr("stallscope.store.open_store", lambda location: nullcontext(store))

    def call(*arguments, host="db", status=0):
        code = run(["workqueues", "--store", store.location, "--tz", "UTC", "--host", host, *arguments])
        out, err = capsys.readouterr()
        assert code == status, err
        return err if status else json.loads(out) if "json" in arguments else out

    return call


def test_totals_leave_what_was_not_measured_empty(command):
    report = command("--format", "json")
    assert pick(report["workqueues"], "function", "count", "wait_ns", "run_ns", "blocked_ns", "held") == [
        ("vmstat_update", 1, 250 * MS, MS, 0, 0),
        ("behind", 1, 123 * MS, 3 * MS, 0, 1),
        ("slow", 1, MS, 121 * MS, 117 * MS, 0),
        ("left_over", 0, None, None, None, 0),
    ]
    assert report["workqueues"][0]["p99_wait_ns"] == pytest.approx(250 * MS, rel=0.125)
    assert pick(report["pools"], "pool", "max_backlog", "max_held", "created", "exited") == [
        ("cpu0", 1, 0, 0, 0),
        ("cpu1", 1, 1, 1, 0),
        ("cpu0", 1, 0, 0, 0),
        ("cpu1", 1, 1, 0, 0),
        ("cpu0", 1, 0, 0, 1),
        ("cpu1", 1, 0, 0, 0),
    ]


def test_stalls_are_explained_from_summaries_alone(command):
    stalls = command("--stalls", "--format", "json", host="quiet")["stalls"]
    assert pick(stalls, "function", "state", "thief", "thief_pid") == [
        ("vmstat_update", "finished", "hog", 50),
        ("behind", "finished", None, None),
        ("slow", "finished", None, None),
        ("left_over", "pending", None, None),
    ]
    assert "kworker/0:10 waited 250ms for a CPU, mostly behind hog (pid 50)" in stalls[0]["meanwhile"]
    assert "held it back for 120ms; kworker/1:11 was in slow for 120ms" in stalls[1]["meanwhile"]
    assert "was blocked for 117ms" in stalls[2]["meanwhile"]


def test_a_stall_is_shown_as_it_stood_at_the_end_of_the_range(command):
    until = "2026-03-01T03:00:00.2Z"
    stalls = command("--stalls", "--longer-than", "150ms", "--until", until, "--format", "json")["stalls"]
    assert pick(stalls, "state", "wait_ns", "run_ns", "thief") == [("pending", 190 * MS, None, "hog")]


def test_the_log_tells_every_step(command):
    events = command("--events", "--format", "json")["events"]
    assert " ".join(row["event"] for row in events) == (
        "woken parked queued woken created queued started queued held blocked woken resumed activated "
        "finished rescued preempted resumed finished parked started finished exited queued"
    )
    assert pick(events[2:3], "comm", "workers", "idle", "backlog", "text") == [
        (
            "<timer>",
            3,
            2,
            1,
            "vmstat_update is queued by a timer on mm_percpu_wq for cpu0, at normal priority",
        )
    ]
    filtered = command("--events", "--function", "sl*", "--top", "3", "--format", "json")
    assert pick(filtered["events"], "phase", "event") == [
        ("instant", "queued"),
        ("begin", "started"),
        ("begin", "blocked"),
    ]
    assert filtered["omitted"] == {"events": 3}


@pytest.mark.parametrize("mode", [(), ("--stalls",), ("--events",)])
def test_names_stay_text_and_tables_fit(command, mode):
    out = command(*mode, host="[dq]*")
    assert "\x1b" not in out and "[red]" in out
    assert mode == ("--events",) or max(map(len, out.splitlines())) <= 100


@pytest.mark.parametrize(
    ("arguments", "host", "status", "advice"),
    [
        (["--events"], "quiet", 1, "--detail always"),
        ([], "unprobed", 1, "--probes"),
        (["--function", "vmstat_updat"], "db", 1, "Did you mean 'vmstat_update'"),
        (["--stalls", "--longer-than", "1ms"], "db", 2, "10.0ms or more"),
        (["--stalls", "--events"], "db", 2, "one of them"),
        (["--longer-than", "1s"], "db", 2, "Add --stalls"),
    ],
)
def test_bad_input_names_the_fix(command, arguments, host, status, advice):
    assert advice in command(*arguments, host=host, status=status)
