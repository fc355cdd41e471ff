"""A client on node1 (Linux 6.1) asks a server on node2 (6.12), whose clock is ahead. Only summaries ship."""

import time
from pathlib import Path

import pytest

from stallscope.analysis.shared.selection import Selection
from stallscope.store import open_store
from tests.analysis.reports import answer
from tests.collector.probes.rds.cluster import cluster

pytestmark = [pytest.mark.guest, pytest.mark.thorough]

PEERS = ("/usr/bin/python3", "-I", "-S", Path(__file__).with_name("peers.py"))
AHEAD_S = 90


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """Each fault's verdict on the client, and the pid of who made it."""
    directory, pids = tmp_path_factory.mktemp("peers"), {}
    store = directory / "store"
    with cluster(directory, store, probes="irq,requests", ahead_s=AHEAD_S) as hosts:
        near, far = hosts.pair.guests
        with far.start([*PEERS, "serve", far.addresses[0]]) as server:
            server.wait_for_line("ready")
            with near.start([*PEERS, "ask", far.addresses[0]]) as client:
                client.wait_for_line("ready")
                for fault in ("hog", "holder"):
                    with hosts.period(fault), far.start([*PEERS, fault, 2.5]) as culprit:
                        pids[fault] = culprit.pid
                        culprit.wait()
                    time.sleep(3)
                with hosts.period("link"):
                    hosts.pair.slow_link(delay_ms=300)
                    time.sleep(3)
                    hosts.pair.link_up()
                time.sleep(2)
    found = {}
    with open_store(str(store)) as opened:
        for fault, (since, until) in hosts.periods.items():
            selection = Selection(
                ["node1"], pids=[client.pid], since=int(since * 1e9), until=int(until * 1e9)
            )
            found[fault] = answer("why", opened, selection)["verdict"][0], pids.get(fault)
            print(found[fault][0]["text"], *found[fault][0]["steps"], sep="\n  ")
    return found


@pytest.mark.parametrize(("fault", "relation"), [("hog", "neighbour"), ("holder", "lock")])
def test_a_client_is_traced_to_the_culprit_on_its_servers_host(verdicts, fault, relation):
    verdict, pid = verdicts[fault]
    said = [verdict[key] for key in ("status", "relation", "name", "culprit_host", "culprit_pid", "evidence")]
    assert said == ["stalled", relation, fault, "node2", pid, "request"], verdict["text"]


def test_a_prompt_server_leaves_the_time_to_the_network(verdicts):
    verdict, _ = verdicts["link"]
    assert (verdict["status"], verdict["kind"], verdict["culprit_pid"]) == ("stalled", "network", None), (
        verdict
    )
    assert "the time went between the hosts node1 and node2" in verdict["text"]
