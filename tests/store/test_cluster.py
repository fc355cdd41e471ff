"""Two real shards answer as one embedded store does, and group before they send."""

import json
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from stallscope.schemas.batch import decode
from stallscope.store import Store, open_store, rolling
from stallscope.store.imports import import_batches
from tests.analysis.history.generated import HOUR, generated_run, scattered
from tests.analysis.synthetic import T0, S, life, thief, thread
from tests.golden.transcripts import KEPT, TRANSCRIPTS, commands, printed
from tests.store.servers import embedded_store, older_engine, run_sql
from tests.store.shards import two_shards

pytestmark = [pytest.mark.slow, pytest.mark.one_engine, pytest.mark.thorough]

HOSTS = [f"sim{number}" for number in range(6)]
HOURS = 10
PERIOD = 30  # windows
TRACED = [each for path in TRANSCRIPTS for each in commands(path) if "--format json" in each]
GROUPING = ["thieves", "thieves --comm=db", "compare", "why --comm=web", "rds", "irqs", "stacks"]


def fill(store):
    store.insert([decode(path.read_bytes()) for path in sorted(KEPT.glob("*/*.batch"))])
    runs = [generated_run(host, n, scattered(n, 120, HOURS)) for n, host in enumerate(HOSTS)]
    runs.append(steady_run())
    for number, run in enumerate(runs):  # the same in both stores
        run.batches = [renumbered(batch, number + 1) for batch in run.batches]
    late = [run.batches.pop() for run in runs]
    store.insert([batch for run in runs[:3] for batch in run.batches])
    import_batches(store, [batch for run in runs[3:] for batch in run.batches])
    list(store.rolling_up(everything=True))
    store.insert(late)


def steady_run():
    """On the second shard. Its answers stay the same size: no gap, one long episode, and one long sleep."""
    starved = thread(7, "starved", [thief(50, "job0", 5 * S)], run_ns=S)
    run = generated_run("steady0", 0, range(1, 10 * PERIOD), also=[starved])
    return run.window(0, thread_lives=[life(n, "web", syscall="read") for n in (4, 8)])


def renumbered(batch, run):
    return replace(batch, header=replace(batch.header, run=run))


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    with embedded_store(tmp_path_factory.mktemp("one")) as store:
        fill(store)
        yield store


@contextmanager
def filled(nodes):
    with open_store(nodes[0]) as store:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(rolling, "_MOST_NAMES", 500)  # so that the shards count, and the work is divided
            fill(store)
        for node in nodes:
            assert int(run_sql(node, "SELECT uniq(host) FROM stallscope.thread_windows_rollup_shard")) > 1
        yield store


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with two_shards(tmp_path_factory.mktemp) as urls:
        yield urls


@pytest.fixture(scope="module")
def cluster(nodes):
    with filled(nodes) as store:
        yield store


def over(hours, source):
    return (
        f"--host=sim* --since={T0 // S + 15}..{T0 // S + hours * HOUR * 10} --source={source} --format json"
    )


@pytest.mark.parametrize("command", TRACED)
def test_each_report_on_traced_guests_is_the_same(cluster, embedded, command):
    assert printed(cluster, command) == printed(embedded, command)


@pytest.mark.parametrize(
    "command", [*GROUPING, "why --top=2", "workqueues", f"compare --comm=db --baseline={T0 // S + 7200}"]
)
def test_each_report_from_rollups_is_the_same(cluster, embedded, command):
    answer = printed(cluster, f"{command} {over(HOURS, 'rollups')}")
    assert answer == printed(embedded, f"{command} {over(HOURS, 'rollups')}") and "[status" not in answer


def test_the_public_views_and_retention_see_both_shards(cluster, embedded):
    for query in (
        "SELECT host, sum(stolen_ns) FROM cpu_thefts GROUP BY host ORDER BY host",
        "SELECT id, host, count() OVER () FROM captures ORDER BY ALL",
        "SELECT count() FROM thread_time JOIN cpu_time USING time WHERE host IN (SELECT host FROM stacks)",
    ):
        assert printed(cluster, f"sql '{query}'") == printed(embedded, f"sql '{query}'")
    assert json.loads(printed(cluster, "retention --format json"))["retention"][3]["bytes"] > 0


def test_older_shards_are_sent_times_that_they_read_right(tmp_path_factory, embedded):
    """Only one report: chdb's 26.7 aborts now and then in closing a connection, as it does for `thieves`."""
    commands = [each for each in TRACED if each.startswith("irqs")] + [f"irqs {over(HOURS, 'rollups')}"]
    with two_shards(tmp_path_factory.mktemp, older_engine("26.7")) as urls, filled(urls) as older:
        assert [printed(older, each) for each in commands] == [printed(embedded, each) for each in commands]


def sent(cluster, shard, command, source):
    """The rows and the bytes that a shard answers with, for one period and for ten."""

    def so_far():
        run_sql(shard, "SYSTEM FLUSH LOGS")
        sums = "SELECT sum(result_rows), sum(result_bytes) FROM system.query_log WHERE NOT is_initial_query"
        return np.array(run_sql(shard, sums).split(), int)

    def crossing(periods):
        before = so_far()
        span = f"--since={T0 // S}..{T0 // S + periods * PERIOD * 10}"
        assert "[status" not in printed(cluster, f"{command} --host=steady0 {span} --source={source}")
        return so_far() - before

    return zip(crossing(1), crossing(10), strict=True)


@pytest.mark.parametrize("source", ["rows", "rollups"])
@pytest.mark.parametrize("command", [*GROUPING, "why --top=1", "thieves --label=rack=r0"])
def test_what_crosses_grows_with_the_answer_and_not_with_the_range(cluster, nodes, command, source):
    rows, size = sent(cluster, nodes[1], command, source)
    assert rows[1] - rows[0] <= 3 * 9  # the lists of periods do have a row for each
    assert size[1] < 1.2 * size[0]  # so no array holds the windows instead


def test_it_would_grow_if_the_shards_sent_their_rows(cluster, nodes):
    rows, size = sent(Store(cluster.connection, cluster.location, cluster=""), nodes[1], "thieves", "rows")
    assert rows[1] > 5 * rows[0] and size[1] > 3 * size[0]
