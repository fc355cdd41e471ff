"""Two real shards. chdb has no Keeper, so the statements go to each node, and nothing is replicated."""

import json
import re
from contextlib import ExitStack

import pytest

from stallscope.cli.main import run
from stallscope.store import migrate_store, open_store
from tests.analysis.synthetic import Run, S, pick, thief, thread
from tests.store.servers import older_engine, run_sql, server
from tests.transport.servers import free_port

pytestmark = [pytest.mark.waits, pytest.mark.one_engine]

HOSTS = [f"db{number}" for number in range(6)]


def unreplicated(statement):
    statement = re.sub(r"Replicated(\w+)\('[^']*', '[^']*'(?:, )?", r"\1(", statement)
    return statement.replace(" ON CLUSTER 'fleet'", "")


@pytest.fixture(scope="module", params=["26.7", "newest"])
def cluster(request, tmp_path_factory):
    ports = free_port(), free_port()
    shards = "".join(
        f"<shard><replica><host>127.0.0.1</host><port>{p}</port></replica></shard>" for p in ports
    )
    config = f"<remote_servers><fleet>{shards}</fleet></remote_servers>"
    engine = None if request.param == "newest" else older_engine(request.param)
    with ExitStack() as servers:
        nodes = [
            servers.enter_context(server(tmp_path_factory.mktemp("node"), port, config, engine))
            for port in ports
        ]
        for statement in migrate_store(nodes[0], cluster="fleet", dry_run=True).statements:
            for node in nodes if "ROLE" not in statement and not statement.startswith("GRANT") else ():
                run_sql(
                    node if "CREATE DATABASE" in statement else f"{node}/?database=stallscope",
                    unreplicated(statement),
                )
        victim = thread(1, "db", thieves=[thief(2, "hog", 3 * S)])
        with open_store(nodes[0]) as store:
            store.insert([Run(host).window(0, thread_windows=[victim]).batches[0] for host in HOSTS])
        assert all(int(run_sql(node, "SELECT count() FROM stallscope.health_shard")) for node in nodes)
        yield nodes[0]


@pytest.mark.parametrize("since", [["--since=0"], ["--since=15"], []])
def test_a_report_reads_every_shard(cluster, since, capsys):
    assert run(["thieves", "--store", cluster, "--comm=db", "--format=json", *since]) == 0
    threads = json.loads(capsys.readouterr().out)["threads"]
    assert pick(threads, "host", "wait_ns") == [(host, 3 * S) for host in HOSTS]


@pytest.mark.parametrize("report", ["hosts", "why", "irqs", "rds", "captures", "compare --comm=db"])
def test_the_other_reports_run_from_the_start_of_time(cluster, report, capsys):
    assert run([*report.split(), "--store", cluster, "--since=0"]) == 0, capsys.readouterr().err
