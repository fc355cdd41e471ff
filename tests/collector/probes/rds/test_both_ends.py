"""What was received, transferred and dropped, against the workloads' own counts and the kernel's."""

from collections import Counter

import pytest

from tests.collector.probes.rds import scenario
from tests.collector.probes.rds.cluster import NODES

pytestmark = [pytest.mark.guest, pytest.mark.alone, pytest.mark.timeout(1200)]

EMPTY_TOS = 7


@pytest.fixture
def report(played, recording):
    return recording.report("rds", "--until", f"{played.periods['counts'][1]:.3f}", "--top", 0)


def rows_of(report, table="connections", **wanted):
    return [row for row in report[table] if all(row[name] == value for name, value in wanted.items())]


@pytest.mark.parametrize("host", NODES)
@pytest.mark.parametrize("transport", ["ib", "tcp"])
def test_messages_received_are_exact(played, report, host, transport):
    """Over IB three threads share the sockets, and one lane is IPv6. TCP includes loop."""
    truth = {
        (r["local"], r["peer"], r["tos"]): (r["messages"], r["bytes"])
        for r in played.received[transport, host]
    }
    lanes = [row for row in rows_of(report, host=host) if row["recv_msg"]]
    if transport == "ib":
        lanes = [row for row in lanes if 0 < row["tos"] <= EMPTY_TOS]
    else:
        lanes = [row for row in lanes if row["transport"] != "ib"]
    # A receiver reads the TOS from the payload.
    found = {(r["local"], r["peer"], r["tos"] % EMPTY_TOS): (r["recv_msg"], r["recv_bytes"]) for r in lanes}
    assert found == truth and len(truth) == (8 if transport == "ib" else 2)
    (process,) = rows_of(report, "receivers", host=host, pid=played.pids["receiver", transport, host])
    assert process["recv_msg"] == sum(messages for messages, _ in truth.values())


def test_both_ends_of_a_lane_stand_side_by_side(report):
    (row,) = rows_of(report, host="node1", tos=1)
    assert row["send_msg"] == row["peer_arrived_msg"] == row["peer_recv_msg"] == 100
    assert row["peer_recv_bytes"] == row["bytes"]
    assert 0 < row["peer_unread_ns"] <= row["peer_longest_unread_ns"]


@pytest.mark.parametrize("tos", [40, 41, 42, pytest.param(scenario.CUT_TOS, marks=pytest.mark.thorough)])
def test_rdma_transfers_are_exact(played, recording, tos):
    """Three threads share the socket. 41 is over IPv6, and on the last the link is cut."""
    report, truth = recording.report("rds", "--tos", tos), played.transfers[tos]
    (row,) = (row for row in report["connections"] if row["rdma_reads"])
    assert {name: row[f"rdma_{name}"] for name in truth} == truth
    assert sum(bucket["count"] for bucket in report["rdma_times"]) == truth["reads"] + truth["writes"] > 0
    assert 0 < row["rdma_p50_ns"] <= row["rdma_p99_ns"]
    failures = scenario.CUT_TRANSFERS * (tos == scenario.CUT_TOS)
    assert truth["failures"] == row["drop_reasons"].get("failed_rdma", 0) == failures


def test_qperf_is_counted_as_it_counts_itself(played, report):
    (client,) = rows_of(report, host="node1", peer=scenario.QPERF_SERVER, transport="ib")
    counted = {
        "loc_send_msgs": client["send_msg"],
        "loc_recv_msgs": client["recv_msg"],
        "rem_send_msgs": client["reverse_send_msg"],
        "rem_recv_msgs": client["peer_recv_msg"],
    }
    # Each end leaves out the one call during which its timer ran out. The kernel's counters have it too.
    for end in ("loc", "rem"):
        more = sorted(counted[name] - played.qperf[name] for name in counted if name.startswith(end))
        assert more in ([0, 0], [0, 1]) and counted[f"{end}_recv_msgs"] > 10


@pytest.mark.parametrize("host", NODES)
def test_drops_are_counted_by_reason(played, report, host):
    rows = rows_of(report, host=host, tos=scenario.DROPS_TOS)
    assert sum((Counter(row["drop_reasons"]) for row in rows), Counter()) == played.dropped[host]
    # A peek reads nothing, and a short buffer gets only its size.
    assert [(row["recv_msg"], row["recv_bytes"]) for row in rows if row["recv_msg"]] == [(2, 140)]


@pytest.mark.parametrize("host", NODES)
def test_totals_agree_with_the_kernels_counters(played, recording, report, host):
    kernel, ours = played.counters[host], Counter()
    for row in rows_of(report, host=host):
        ours.update(
            {name: value for name, value in row.items() if isinstance(value, int)} | row["drop_reasons"]
        )
    peeks = 1
    assert ours["send_msg"] == kernel["send_queued"] - kernel["send_pong"]
    assert ours["recv_msg"] == kernel["recv_delivered"] - peeks
    assert ours["no_socket"] == kernel["recv_drop_no_sock"] + kernel["recv_drop_dead_sock"]
    assert ours["duplicate"] == kernel["recv_drop_old_seq"]
    assert ours["rdma_reads"] + ours["rdma_writes"] == kernel["send_rdma"]
    assert ours["rdma_read_bytes"] == kernel["recv_rdma_bytes"]
    assert ours["rdma_write_bytes"] == kernel["send_rdma_bytes"]
    # An arrival over TCP can interrupt the program for one over loop. The kernel then skips it, and says so.
    (lost,) = recording.sql(
        f"SELECT sum(losses['rds.recursion']) AS n FROM collector_health WHERE host = '{host}'"
    )
    assert 0 <= kernel["recv_queued"] + ours["no_socket"] - ours["arrived_msg"] <= lost["n"]


def test_completions_are_traced_to_their_interrupt_or_worker(report):
    """6.1's soft-RoCE runs after the network card's interrupt, and 6.12's in workers."""
    names = {
        host: {row["name"] for row in rows_of(report, "handlers", host=host, side="receive")}
        for host in NODES
    }
    assert "kworker" in names["node2"]
    assert any(name and name.startswith("virtio") and "input" in name for name in names["node1"])
    assert {row["cpu"] for row in report["handlers"]} <= {0, 1}
