"""What is left once thread rows have expired."""

import pytest

from stallscope.common.times import DAY
from stallscope.schemas.batch import Batch, Header
from stallscope.schemas.columns import Lifetime, Retention, Tier
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.captures import CAPTURE_SPANS
from stallscope.store.imports import import_batches
from tests.analysis.history.aging import FIRST, THEN, as_streamed, holding_back, let_expire, roll_up, streamed
from tests.analysis.history.generated import generated_run
from tests.analysis.synthetic import WINDOW, S, pick, thief, thread
from tests.store.servers import embedded_store

pytestmark = pytest.mark.slow

SUMS = {
    "thread_time": "sum(run_ns), sum(wait_ns), sum(switches), max(longest_wait_ns), "
    "argMax(longest_wait_time, longest_wait_ns)",
    "cpu_thefts": "sum(stolen_ns), sum(count)",
    "cpu_time": "sum(window_ns), sum(idle_ns), sum(steal_ns)",
    "irq_time": "sum(count), sum(total_ns), min(min_ns), max(max_ns)",
    "stacks": "sum(count), sum(off_cpu_ns)",
    "rds_counters": "sum(send_msg), sum(errors['EAGAIN'])",
    "collector_health": "sum(window_ns), sum(events), sum(lost_events), min(time)",
    "request_time": "sum(count), sum(total_ns)",
    "disk_time": "sum(requests), sum(flight_ns)",
}


def sums(store):
    return {
        view: store.query(f"SELECT host, {what} FROM {view} GROUP BY host ORDER BY host")
        for view, what in SUMS.items()
    }


@pytest.fixture(scope="module")
def before():
    return {}


@pytest.fixture(scope="module")
def store(tmp_path_factory, before):
    run = generated_run("db1", 1, [FIRST + n for n in (0, 1, 2, 40, 41, 400, 401)])
    run.window(FIRST + 402, thread_windows=[thread(20, "pool", [thief(30, "hog", 9 * S)], run_ns=S)])
    capture = Rows.from_records(CAPTURE_SPANS, [{"time": THEN, "id": "c", "duration_ns": WINDOW}])
    with embedded_store(tmp_path_factory.mktemp("expired")) as store:
        holding_back(
            store,
            [
                *as_streamed(run),
                *streamed("ancient", 2, [0, 1, 5], FIRST - 100 * DAY // WINDOW),
                *streamed("recent", 3, [0, 1], FIRST + 9 * DAY // WINDOW),
                *streamed("captured", 4, [0, 1, 100]),
                Batch(Header("captured", 1, Tier.DETAIL, 0, Retention.CAPTURE, 0), [capture]),
            ],
        )
        import_batches(store, generated_run("imported", 5, [FIRST]).batches)
        before.update(sums(store))
        roll_up(store)
        assert sums(store) == before
        let_expire(store)
        yield store


def span(first, last):
    return f"--since={THEN // S + first}..{THEN // S + last}"


def test_sums_over_the_public_views_still_hold(store, before):
    left = store.query(
        "SELECT host, uniqExact(time) AS windows FROM thread_windows GROUP BY host ORDER BY host"
    )
    assert pick(left, "host", "windows") == [("captured", 2), ("imported", 1), ("recent", 2)]
    assert sums(store) == before
    grains = store.query("SELECT DISTINCT host, rollup_minutes FROM thread_time ORDER BY host")
    assert dict(pick(grains, "host", "rollup_minutes")) == {
        "ancient": 5,
        "captured": 5,
        "db1": 5,
        "imported": 0,
        "recent": 0,
    }


def test_more_days_do_not_make_expired_hours_look_whole(store, before):
    store.set_retention({Lifetime.THREAD: 30})
    assert sums(store) == before


def test_a_report_reads_rollups_and_widens_its_range_to_them(cli):
    report = cli.json("thieves", "--host=db1", span(15, 405), "--by=host")
    assert (report["range"]["source"], report["range"]["duration_ns"]) == ("5-minute rollups", 420 * S)
    exact = cli.json(
        "sql",
        f"SELECT sum(run_ns) AS ns FROM thread_time WHERE host = 'db1' AND time < {THEN // S + 600}",
    )
    assert report["threads"][0]["run_ns"] == exact["rows"][0]["ns"]


def test_a_host_that_has_only_rollups_left_is_found_by_default(cli):
    assert cli.json("thieves", "--host=ancient")["range"]["duration_ns"] == 6 * WINDOW


def test_why_names_the_thief_from_rollups_alone(cli):
    (verdict,) = cli.json("why", "--host=db1", span(0, 7200), "--top=1")["verdict"]
    assert (verdict["status"], verdict["tid"], verdict["name"]) == ("stalled", 120, "hog")


@pytest.mark.parametrize("report", ["thieves", "why"])
def test_an_id_where_only_rollups_remain_says_so_and_offers_its_name(cli, report):
    refused = cli(report, "--host=db1", "--tid=102", span(0, 3600))
    assert refused.status == 1 and "Only rollups remain" in refused.err
    assert "--comm db --cgroup /db.service" in refused.err


def test_rows_that_are_only_partly_there_are_warned_of(cli):
    report = cli.json("thieves", "--tid=101", span(0, 10 * 86_400))
    assert any("have expired" in line for line in report["warnings"])


@pytest.mark.parametrize("host", ["captured", "imported"])
def test_a_capture_or_an_import_keeps_its_threads(cli, host):
    report = cli.json("thieves", f"--host={host}", span(0, 20))
    assert report["range"]["source"] == "rows" and all(row["tid"] for row in report["threads"])
    assert not any("have expired" in line for line in report["warnings"])


def test_rds_reads_its_own_rows_for_as_long_as_they_are_kept(cli):
    assert cli.json("rds", "--host=db1", span(10, 20))["range"]["duration_ns"] == WINDOW


def test_retention_shows_each_classs_bytes(cli, store):
    listed = {row["class"]: row for row in cli.json("retention")["retention"]}
    assert all(listed[name]["bytes"] for name in ("capture", "thread", "summary", "history", "keep"))
    assert listed["detail"]["bytes"] == 0
