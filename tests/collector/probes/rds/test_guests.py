"""Real RDS between a 6.1 and a 6.12 guest. The senders' own counts are the truth."""

from datetime import datetime

import pytest

from tests.collector.probes.rds import scenario
from tests.collector.probes.rds.cluster import NODES

pytestmark = [pytest.mark.guest, pytest.mark.alone, pytest.mark.timeout(1200)]

# A window, and as much again for a collector that is late on a busy machine.
EDGE_S = 2
FAULT_LANE = ("node1", "10.8.0.11", "10.8.0.2", 10)


@pytest.fixture
def connections(recording):
    networks = ("--peer", "10.8.0.0/24", "--peer", "fd00:8::/64")
    rows = recording.report("rds", *networks, "--top", 0)["connections"]
    # Other workloads have the lanes from TOS 20 up, and qperf TOS 0 over IB.
    return {key(row): row for row in rows if row["tos"] < 20 and (row["tos"] or row["transport"] != "ib")}


def key(row, host=None):
    return host or row["host"], row["local"], row["peer"], row["tos"]


def seconds(iso_time):
    return datetime.fromisoformat(iso_time).timestamp()


def test_every_connections_count_bytes_and_errors_are_exact(played, connections):
    truth = {key(row, host): row for (_, host), rows in played.sent.items() for row in rows}
    counted = {lane: row for lane, row in connections.items() if row["send_msg"] or row["send_errors"]}
    assert {lane: (row["send_msg"], row["bytes"], row["errors"]) for lane, row in counted.items()} == {
        lane: (row["messages"], row["bytes"], row["errors"]) for lane, row in truth.items()
    }
    assert [row["messages"] for row in played.sent["shared socket", "node1"]] == [200, 600]
    assert played.sent["too large", "node1"][0]["errors"] == {"EMSGSIZE": 30}


@pytest.mark.parametrize("host", NODES)
def test_the_other_counters_move_on_each_lane(played, connections, host):
    for sent in played.sent["lanes", host]:
        row = connections[key(sent, host)]
        assert min(row["send_xmit"], row["ib_xmit"], row["send_cqe"]) >= sent["messages"] == 100
        assert row["transport"] == "ib" and row["completion_ns"] > 0 and row["send_p99_ns"] > 0
        assert {host, row["peer_host"]} == set(NODES) and row["reverse_send_msg"] == 100


@pytest.mark.parametrize("host", NODES)
def test_tcp_and_loop_never_reach_the_adapter(played, connections, host):
    rows = [connections[key(sent, host)] for sent in played.sent["tcp", host]]
    assert {(row["transport"], row["ib_xmit"], row["send_cqe"]) for row in rows} == {
        ("tcp", 0, 0),
        ("loop", 0, 0),
    }


def test_the_sending_process_is_named_and_every_call_timed(played, recording):
    report = recording.report("rds", "--host", "node2", "--tos", 4)
    assert [(row["pid"], row["comm"], row["send_msg"]) for row in report["senders"]] == [
        (played.pids["shared socket", "node2"], "python3", 800)
    ]
    assert sum(row["count"] for row in report["send_times"]) == 800


def test_a_host_without_rds_is_unavailable_and_stays_without_it(played, recording):
    assert "rds" not in played.modules_at_start.split()
    start, end = played.periods["no rds"]
    # A window has the probe's state at its close, and the last ones close once the module is there.
    report = recording.report("rds", "--since", f"{start:.3f}..{end - 3:.3f}")
    assert report["connections"] == [] and "The module rds is not loaded" in report["warnings"][0]


def test_it_counts_with_rds_alone(played, recording):
    rows = recording.report("rds", "--until", f"{played.periods['rds alone'][1]:.3f}", "--by", "host")[
        "connections"
    ]
    assert {row["host"] for row in rows if row["send_msg"]} == set(NODES)
    reasons = recording.sql("SELECT DISTINCT probe_reasons['rds'] AS reason FROM collector_health")
    assert any("rds_rdma" in row["reason"] for row in reasons)


@pytest.mark.parametrize("period", ["rds alone", pytest.param("healthy", marks=pytest.mark.thorough)])
def test_healthy_traffic_raises_nothing(played, recording, period):
    start, end = played.periods[period]
    since = f"{start:.3f}..{end - 1:.3f}"  # the last window reaches into what follows
    assert any(row["send_msg"] for row in recording.report("rds", "--since", since)["connections"])
    assert recording.report("rds", "--stalls", "--since", since)["evidence"] == []


def findings_on_the_faulty_lane(played, recording, period):
    start, end = played.periods[period]
    report = recording.report("rds", "--stalls", "--host", "node1", "--tos", 10)
    evidence = [
        row for row in report["evidence"] if start <= seconds(row["end"]) and seconds(row["start"]) <= end
    ]
    assert {key(row) for row in evidence} == {FAULT_LANE}, report["evidence"]
    return report, evidence


@pytest.mark.thorough
def test_a_slow_link_is_found(played, recording):
    start, end = played.periods["slow"]
    report, evidence = findings_on_the_faulty_lane(played, recording, "slow")
    assert [row["kind"] for row in evidence] == ["slow"], evidence
    (slow,) = evidence
    assert start - EDGE_S <= seconds(slow["start"]) and seconds(slow["end"]) <= end + 2 * EDGE_S
    (finding,) = (row for row in report["findings"] if row["finding"] == slow["finding"])
    assert finding["kind"] == "slow"


@pytest.mark.thorough
def test_a_dead_link_is_found_with_what_the_scheduler_saw(played, recording):
    start, end = played.periods["down"]
    report, evidence = findings_on_the_faulty_lane(played, recording, "down")
    stopped = [row for row in evidence if row["kind"] in ("not_transmitting", "no_completions")]
    assert stopped and all(start - EDGE_S <= seconds(row["start"]) <= end for row in stopped)
    beside = {row["role"]: row for row in report["scheduler"] if row["finding"] == stopped[0]["finding"]}
    assert str(played.pids["faults", "node1"]) in beside["senders"]["summary"]
    assert beside["workers"]["wait_ns"] > 0 and beside["interrupts"]["irq_ns"] > 0


def test_a_receiver_that_stops_reading_blocks_every_sender(recording):
    (most,) = recording.sql("SELECT max(congested_senders) AS threads FROM rds_counters WHERE tos = 8")
    assert most["threads"] == scenario.BLOCKED_THREADS
    assert "congested" in {row["kind"] for row in recording.report("rds", "--stalls", "--tos", 8)["evidence"]}


@pytest.mark.thorough
def test_a_full_map_is_counted_as_loss(cli, recording):
    (flood,) = recording.sql("SELECT sum(send_errors) AS counted FROM rds_counters WHERE peer LIKE '10.9.%'")
    (lost,) = recording.sql("SELECT sum(losses['rds.map_full']) AS dropped FROM collector_health")
    assert scenario.HELD_CONNECTIONS - 50 < flood["counted"] <= scenario.HELD_CONNECTIONS
    assert flood["counted"] + lost["dropped"] >= scenario.FLOOD
    assert "(rds, map_full)" in cli("rds", "--top", 1).err
