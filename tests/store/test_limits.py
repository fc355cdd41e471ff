"""A report's queries have limits, stop when their caller leaves, and give way to inserts."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from stallscope.cli.main import run
from stallscope.schemas.limits import Limits
from stallscope.store import QueryFailed, StoreUnavailable, open_store
from stallscope.store.sharing import REPORT_QUERIES_AT_ONCE, SLOW_QUERIES_AT_ONCE
from tests.store.support import holder, python, shown, windows

pytestmark = pytest.mark.waits

ENDLESS = "SELECT sum(sleepEachRow(0.05)) FROM numbers(1000000000) SETTINGS max_block_size = 1"
# Longer than a test may take, so that no limit can pass for a cancellation.
PATIENT = Limits(seconds=3600)


def running(store):
    return len(store.query("SELECT 1 FROM system.processes WHERE query LIKE 'SELECT sum(sleepEachRow%'"))


def until_running(store, count):
    while running(store) != count:
        time.sleep(0.02)


def test_a_query_is_stopped_at_each_limit_and_the_error_names_its_flag(store):
    with store.limited(Limits(seconds=0.3)) as hurried, pytest.raises(QueryFailed) as failure:
        hurried.query(ENDLESS)
    assert "limit of 0.3 s" in failure.value.cause and "--max-time" in failure.value.fix
    hungry = "SELECT length(groupArray(number)) AS n FROM numbers(10000000)"
    with store.limited(Limits(memory_bytes=20 * 2**20)) as frugal, pytest.raises(QueryFailed) as failure:
        frugal.query(hungry)
    assert "limit of 20 MB" in failure.value.cause and "--max-memory" in failure.value.fix
    with store.limited(Limits()) as usual:
        assert usual.query(hungry) == [{"n": 10**7}]


@pytest.mark.parametrize("report", [["thieves"], ["hosts"], ["sql", "SELECT * FROM thread_time"]])
def test_commands_pass_their_limits_on(socket_location, report, capsys):
    assert run([*report, "--store", socket_location, "--max-time", "1ms"]) == 1
    assert "past the limit of 0.001 s" in capsys.readouterr().err


def test_no_query_outlives_its_report(store):
    with ThreadPoolExecutor(1) as pool:
        with store.limited(PATIENT) as report:
            answer = pool.submit(report.query, ENDLESS)
            until_running(store, 1)
        assert isinstance(answer.exception(), StoreUnavailable)
    until_running(store, 0)
    with pytest.raises(StoreUnavailable, match="cancelled"):
        report.query("SELECT 1")


CLIENT = f"""
import signal, sys
from stallscope.store import open_store
from stallscope.common.background import alongside
from stallscope.schemas.limits import Limits
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
try:
    with open_store(sys.argv[1], create=True) as store, store.limited({PATIENT}) as report:
        print("open", flush=True)
        alongside(lambda: report.query({ENDLESS!r}))
        report.query({ENDLESS!r})
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.parametrize("kind", ["socket", "http"])
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_process_that_leaves_takes_its_queries_with_it(request, kind, number, status):
    location = request.getfixturevalue(f"{kind}_location")
    with open_store(location, create=True) as store, python("-c", CLIENT, location) as (client, _):
        until_running(store, 2)
        client.send_signal(number)
        assert client.wait() == status
        until_running(store, 0)


def test_a_holder_stops_without_waiting_for_a_report_which_then_takes_over(tmp_path):
    with (
        ThreadPoolExecutor(1) as pool,
        holder(tmp_path) as process,
        open_store(str(tmp_path)) as store,
        store.limited(PATIENT) as report,
    ):
        answer = pool.submit(report.query, ENDLESS)
        until_running(store, 1)
        process.stdin.close()
        assert process.wait() == 0
        until_running(store, 1)
        assert store.connection.engine is not None and not answer.done()


def test_reports_wait_their_turn_and_inserts_do_not(socket_location, host):
    at_once = REPORT_QUERIES_AT_ONCE + SLOW_QUERIES_AT_ONCE
    crowd = at_once + 3
    with open_store(socket_location) as store, ThreadPoolExecutor(crowd) as pool:
        with store.limited(PATIENT) as report:
            answers = [pool.submit(report.query, ENDLESS) for _ in range(crowd)]
            until_running(store, at_once)
            store.insert([windows(host, [0])])
            assert shown(store, host) == [0]
            assert running(store) == at_once
        wait(answers)
        until_running(store, 0)


def test_slow_reports_leave_their_turns_to_quick_ones(socket_location):
    with open_store(socket_location) as store, ThreadPoolExecutor() as pool, store.limited(PATIENT) as report:
        slow = [pool.submit(report.query, ENDLESS) for _ in range(REPORT_QUERIES_AT_ONCE)]
        until_running(store, len(slow))
        assert report.query("SELECT 1 AS one") == [{"one": 1}] and running(store) == len(slow)
