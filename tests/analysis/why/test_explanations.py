"""Written-out events, through the real accounting and store, to a verdict."""

from functools import cache

import pytest

from stallscope.analysis.shared.selection import Selection
from tests.analysis.reports import answer
from tests.analysis.synthetic import MS, T0, WINDOW, Run, S, cpu, pick, thread
from tests.analysis.why.scenes import SCENES, batches
from tests.store.servers import new_store

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    stolen = [cpu(0, idle_ns=0, task_ns=WINDOW, steal_ns=4 * S), cpu(1, steal_ns=0)]
    guest = Run("stolen").window(
        0, thread_windows=[thread(1, "victim", run_ns=WINDOW, tid=1)], cpu_windows=stolen
    )
    found = [batch for name in SCENES for batch in batches(name)] + guest.batches
    found += batches("hog", "plain_hog", detail=False) + batches("starved_holder", "plain_lock", detail=False)
    with new_store(tmp_path_factory.mktemp("why")) as opened:
        opened.insert(found)
        yield opened


@cache
def explain(store, host, tid=1, top=0, **bounds):
    selection = Selection(hosts=[host], tids=[tid], top=top, **bounds)
    report = answer("why", store, selection)
    return report, report["verdict"][0]


def in_ms(rows):
    return [(row["kind"], row["name"], round(row["ns"] / MS)) for row in rows if row["ns"] >= MS]


def names(chain):
    return [step["comm"] for step in chain]


def test_a_neighbour_is_named_and_the_causes_leave_nothing_over(store):
    report, verdict = explain(store, "hog")
    assert verdict["text"] == (
        "victim (tid 1) on hog was stalled: it spent 1.20s of 2.00s (60.0%) "
        "waiting for a CPU behind the neighbour hog (pid 2, /group7)."
    )
    assert pick(report["causes"], "kind", "ns") == [("task", 1200 * MS), ("run", 790 * MS), ("irq", 10 * MS)]
    assert pick(report["stalls"], "time", "duration_ns", "name") == [
        ("2026-03-01T03:00:00.5+00:00", 1200 * MS, "hog")
    ]
    assert (report["warnings"], verdict["steal_ns"]) == ([], None)


def test_top_folds_causes_and_keeps_their_sum_and_order(store):
    report, _ = explain(store, "many_small_neighbours", top=2)
    amounts = [row["ns"] for row in report["causes"]]
    assert sum(amounts) == 2 * S and len(amounts) == 3 and amounts == sorted(amounts, reverse=True)
    assert "rest" in [row["kind"] for row in report["causes"]]


@pytest.mark.parametrize(
    ("host", "relation", "kind", "name"),
    [
        ("many_small_neighbours", "neighbour", "task", "job3"),
        ("own_threads", "own", "task", "pool0"),
        ("quota", "quota", "throttled", "/group7"),
        ("ksoftirqd", "interrupt", "softirq", "NET_RX"),
        ("busy_worker", "work", "work", "scrub on events"),
        ("stolen", "steal", "steal", "hypervisor"),
        ("one_cpu_stolen", "steal", "steal", "hypervisor"),
        ("behind_an_item", "work", "work", "slow on events"),
        ("held_by_max_active", "work", "work", "slow on events"),
        ("dead_link", "rds", "rds", "10.0.0.1 to 10.0.0.9 tos 0 (down)"),
    ],
)
def test_look_alikes_are_told_apart(store, host, relation, kind, name):
    _, verdict = explain(store, host)
    assert pick([verdict], "status", "relation", "kind", "name") == [("stalled", relation, kind, name)]


def test_steal_is_beside_the_split_and_not_in_it(store):
    report, verdict = explain(store, "stolen")
    assert in_ms(report["causes"]) == [("run", "running", 10_000)]
    assert verdict["steal_ns"] == 4 * S
    assert pick(report["steal"], "cpu", "steal_ns", "share") == [(0, 4 * S, 0.4)]


@pytest.mark.parametrize(("host", "tid"), [("signalled_nap", 1), ("one_cpu_stolen", 2)])
def test_a_healthy_thread_accuses_nobody(store, host, tid):
    report, verdict = explain(store, host, tid)
    assert (verdict["status"], verdict["name"], report["culprits"]) == ("healthy", None, [])


@pytest.mark.parametrize(("host", "tid", "call"), [("busy_holder", 1, "futex"), ("dead_link", 2, "sendto")])
def test_a_long_sleep_whose_resource_was_not_recorded_is_unclear_and_says_so(store, host, tid, call):
    report, verdict = explain(store, host, tid)
    assert (verdict["status"], verdict["name"], report["culprits"]) == ("unclear", None, [])
    assert f"slept in {call} for 2.80s" in verdict["text"]
    assert report["warnings"] == [
        f"What sleeps waited on was not recorded on {host}: that takes a collector's waits probe"
    ]


def test_windows_slept_through_keep_their_system_call(store):
    report, verdict = explain(store, "idle")
    assert in_ms(report["causes"]) == [
        ("sleep", "nanosleep", 2400),
        ("sleep", "epoll_wait", 2400),
        ("run", "running", 200),
    ]
    assert (verdict["status"], verdict["observed_ns"]) == ("healthy", 5 * S)


def test_lost_events_are_no_proof_of_health_and_blame_nobody(store):
    report, verdict = explain(store, "lost_events")
    assert (verdict["status"], verdict["name"], report["causes"][0]["kind"]) == ("unclear", None, "unknown")


def test_small_losses_of_several_kinds_add_up_to_no_culprit(store):
    _, verdict = explain(store, "scattered_losses")
    assert (verdict["status"], verdict["name"], verdict["lost_ns"]) == ("unclear", None, 300 * MS)


def test_a_sleep_on_a_starved_holder_is_a_stall(store):
    report, verdict = explain(store, "starved_holder")
    assert verdict["text"] == (
        "victim (tid 1) on starved_holder was stalled: it spent 2.60s of 3.00s (86.7%) asleep in futex "
        "for holder (tid 2), which was waiting for a CPU behind the neighbour hog (pid 3)."
    )
    assert in_ms(report["causes"])[0] == ("sleep", "futex", 2800)
    assert names(report["stalls"][0]["chain"]) == ["victim", "holder"]


def test_a_wake_up_after_the_range_explains_only_the_part_inside_it(store):
    report, _ = explain(store, "starved_holder", since=T0 + S, until=T0 + 2 * S)
    assert in_ms(report["causes"]) == [("sleep", "futex", 1000)]
    assert in_ms(report["culprits"]) == [("task", "hog", 1000)]


def test_a_block_keeps_only_what_its_waker_did_not_lose(store):
    report, _ = explain(store, "kernel_lock")
    assert in_ms(report["culprits"]) == [("task", "hog", 2600), ("blocked", "fsync", 200)]


def test_a_chain_is_followed_to_its_root(store):
    report, _ = explain(store, "three_threads")
    assert in_ms(report["culprits"]) == [("task", "hog", 800)]
    assert names(report["culprits"][0]["chain"]) == ["victim", "link2", "root"]


def test_a_chain_beyond_the_limit_is_cut_and_says_so(store):
    report, verdict = explain(store, "too_deep")
    assert verdict["name"] is None
    assert any("too deep" in warning for warning in report["warnings"])


def test_many_short_sleeps_are_estimated_from_a_sample(store):
    report, verdict = explain(store, "many_short_sleeps")
    assert verdict["name"] == "hog"
    assert report["culprits"][0]["ns"] == pytest.approx(2 * S, rel=0.2)
    assert any("estimated" in warning for warning in report["warnings"])


def test_a_block_has_its_reason_stack_and_waker(store):
    report, _ = explain(store, "disk")
    blocks = [row for row in report["causes"] if row["kind"] == "blocked"]
    assert pick(blocks, "name", "ns", "frames") == [
        ("block I/O", 600 * MS, ["io_schedule", "vfs_read"]),
        ("fsync", 200 * MS, None),
    ]
    ended, unended = report["stalls"]
    assert "blocked (block I/O) until the interrupt" in ended["verdict"]
    assert (unended["duration_ns"], unended["lost_ns"]) == (200 * MS, 200 * MS)


def test_bad_seconds_in_a_good_minute_are_judged_by_themselves(store):
    report, verdict = explain(store, "bad_seconds")
    assert [row["kind"] for row in report["causes"]] == ["run", "irq", "task"]
    assert "stalled from 2026-03-01 03:00:20 to 03:00:23" in verdict["text"]
    assert in_ms(report["culprits"])[0] == ("task", "hog", 1200)


def test_one_long_stall_in_a_good_minute_is_found(store):
    _, verdict = explain(store, "one_long_sleep")
    assert "stalled at 2026-03-01 03:00:00: it spent 2.60s of 2.80s" in verdict["text"]
    assert verdict["name"] == "hog"


def test_summaries_give_what_they_hold_and_the_capture_command(store):
    report, verdict = explain(store, "plain_hog")
    assert verdict["name"] == "hog"
    assert pick(report["stalls"], "duration_ns", "state", "name") == [(1200 * MS, "wait", None)]
    assert report["warnings"] == []  # it never slept, so detail could change nothing
    report, verdict = explain(store, "plain_lock")
    assert "`stallscope capture --nats URL --host plain_lock --last 30s --next 10s`" in report["warnings"][0]
    assert verdict["status"] == "unclear"


def test_with_no_target_the_worst_stalls_are_listed(store):
    report = answer("why", store, Selection(hosts=["bad_seconds", "quota", "idle", "starved_holder"], top=2))
    assert pick(report["stalls"], "host", "comm", "name") == [
        ("starved_holder", "holder", "hog"),
        ("bad_seconds", "victim", "hog"),
    ]
    assert report["omitted"]["stalls"] == 1
    assert report["verdict"][0]["host"] == "starved_holder"
    calm = answer("why", store, Selection(hosts=["idle"]))
    assert (calm["verdict"][0]["status"], calm["stalls"]) == ("healthy", [])


def test_the_same_name_on_several_hosts_is_one_explanation(store):
    report = answer("why", store, Selection(hosts=["hog", "starved_holder"], comms=["victim"]))
    assert pick(report["verdict"], "host", "threads", "observed_ns", "name") == [(None, 2, 5 * S, "hog")]


def test_the_command_prints_the_verdict_first_and_names_stay_text(cli):
    result = cli("why", "--host", "hostile_names", "--tid", 1)
    assert result.out.startswith("\\x1b[31m{a}'\\n (tid 1) on hostile_names was stalled")
    assert "\x1b" not in result.out and "behind {0}\\x1b]0;x\\x07" in result.out
    assert max(map(len, result.out.splitlines())) <= 100


def test_the_command_shows_chains_lists_and_csv(cli):
    assert "link2 < root" in cli("why", "--host", "three_threads", "--comm", "victim").out
    assert "throttled by the CPU quota" in " ".join(cli("why", "--host", "quota").out.split())
    rows = cli("why", "--host", "disk", "--pid", 1, "--format", "csv", "--table", "causes").out.splitlines()
    assert rows[0].startswith("kind,name,") and rows[1].startswith("blocked,block I/O,")


def test_too_many_threads_are_refused_with_a_fix(cli, monkeypatch):
    monkeypatch.setattr("stallscope.analysis.shared.victims._MOST_LISTED", 3)
    result = cli("why", "--comm", "*")
    assert result.status == 2 and "covers at most 3\nfix: Add --host" in result.err


def test_an_absent_thread_is_an_error_with_a_fix(cli):
    result = cli("why", "--host", "hog", "--comm", "victin")
    assert result.status == 1 and "Did you mean 'victim'" in result.err
