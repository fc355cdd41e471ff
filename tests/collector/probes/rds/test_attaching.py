"""The probe's decisions, against a keeper that only notes what it is asked and a folder for /sys/module."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest

from stallscope.collector.core.slices import Window
from stallscope.collector.probes import Session
from stallscope.collector.probes.rds import modules
from stallscope.collector.probes.rds.probe import RdsRows
from stallscope.collector.probes.rds.records import CONNECTION, TALLY, TOP_SENDERS, TallyKind, window_rows
from stallscope.collector.row_builder import Context, Host
from stallscope.collector.settings import Settings
from stallscope.schemas.tables.health import ProbeState

S = 10**9
MAPPED = bytes(10) + b"\xff\xff"
KEY = MAPPED + bytes([10, 0, 0, 1]) + MAPPED + bytes([10, 0, 0, 2]) + bytes([4, 1])
WITHOUT_RDMA = ["rds_ib_send_cqe_handler", "rds_ib_xmit", "IB_CONN", "IB_POSTED", "IB_COMPLETED"]


def record(**fields):
    one = np.zeros(1, CONNECTION)
    for name, value in {"key": KEY, **fields}.items():
        one[name] = value
    return one.tobytes()


class Keeper:
    def __init__(self):
        self.loads, self.refusal = [], None

    def load(self, names, how="load"):
        self.loads.append(how)
        if self.refusal:
            return {"refused": {"rds": self.refusal}, "skipped": {}}
        return {"refused": {}, "skipped": {"rds": [] if modules.is_live("rds_rdma") else WITHOUT_RDMA}}

    def call(self, operation, *arguments):
        assert self.loads, "a host without RDS must cost the keeper nothing"
        if operation == "probes.extend":
            return self.load(arguments, "extend")
        if operation == "probes.lookup":
            return struct.pack("=Q", 3)
        return record(send_msg=5, ib_xmit=6) if arguments[-1] == "drain_connection" else b""


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(modules, "DIRECTORY", str(tmp_path))
    host = SimpleNamespace(now=S, keeper=Keeper(), context=Context(Host(), {}))
    builder = RdsRows(Session(Settings("a"), host.context, host.keeper), lambda: host.now)

    def modprobe(name, state="live"):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "initstate").write_text(f"{state}\n")

    def window(end_s, late_s=0):
        host.now = (end_s + late_s) * S
        builder.poll()
        tables = builder.close_window(Window((end_s - 1) * S, end_s * S, 0))
        return [row for rows in tables if rows.table.name == "rds_windows" for row in rows.records()]

    host.modprobe, host.window = modprobe, window
    return host


def test_each_module_is_attached_to_once_when_it_is_ready(host):
    host.modprobe("rds", "coming")
    assert host.window(2) == [] and host.keeper.loads == []
    host.modprobe("rds")
    host.window(3)
    assert host.context.probes["rds"][0] is ProbeState.UNAVAILABLE
    assert [(row["send_msg"], row["ib_xmit"]) for row in host.window(4)] == [(5, None)]
    assert host.context.probes["rds"][0] is ProbeState.ACTIVE and "rds_rdma" in host.context.probes["rds"][1]
    host.modprobe("rds_rdma")
    assert [row["ib_xmit"] for end in (5, 6) for row in host.window(end)] == [6, 6]
    assert host.keeper.loads == ["load", "extend"] and host.context.probes["rds"] == (ProbeState.ACTIVE, "")
    assert host.context.losses == {("rds", "map_full"): 3}


def test_a_missing_field_is_named_and_seldom_tried_again(host):
    host.keeper.refusal = ("The kernel has no field rds_sock.rs_tos", "")
    host.modprobe("rds")
    assert not any(host.window(end) for end in range(2, 1000))
    assert host.context.probes["rds"] == (ProbeState.UNAVAILABLE, "The kernel has no field rds_sock.rs_tos")
    assert len(host.keeper.loads) == 3


def test_a_refused_rds_rdma_leaves_the_rest_counting(host):
    host.modprobe("rds")
    host.window(2)
    host.keeper.refusal = ("The kernel refused the fentry rds_ib_xmit", "")
    host.modprobe("rds_rdma")
    assert [(row["send_msg"], row["ib_xmit"]) for row in host.window(3)] == [(5, None)]
    assert host.context.probes["rds"][0] is ProbeState.ACTIVE and "refused" in host.context.probes["rds"][1]


def test_a_late_collector_invents_neither_a_burst_nor_a_lull(host):
    host.modprobe("rds")
    host.window(2)
    rows = host.window(3, late_s=2) + host.window(4, late_s=1) + host.window(5) + host.window(6)
    assert [(row["time"] // S, row["window_ns"] // S) for row in rows] == [(2, 3), (5, 1)]


def test_tallies_become_senders_errors_and_blocked_threads():
    tallies = [(TallyKind.SENDER, pid, pid, 10 * pid, b"lms\xff") for pid in range(1, TOP_SENDERS + 3)]
    tallies += [(TallyKind.ERROR, code, 2, 0, b"") for code in (4, 11, 512)]
    tallies += [(kind, 1, 0, 0, b"lms") for kind in (TallyKind.BLOCKED, TallyKind.CONGESTED)]
    packed = b"".join(TALLY.pack(KEY, *tally) for tally in tallies)
    # The same entry twice, as a walk of a changing map can give it.
    (row,) = window_rows(0, S, record(send_msg=50) + record(send_msg=5), packed).records()
    assert (row["local"], row["peer"], row["tos"], row["transport"]) == ("10.0.0.1", "10.0.0.2", 4, "ib")
    assert row["send_msg"] == sum(sender["count"] for sender in row["senders"]) == 55
    assert (row["senders"][0]["comm"], row["senders"][-1]["pid"]) == ("lms\\xff", 0)
    assert row["errors"] == [{"name": "EAGAIN", "count": 2}, {"name": "EINTR", "count": 4}]
    assert (row["blocked_senders"], row["congested_senders"]) == (2, 1)
