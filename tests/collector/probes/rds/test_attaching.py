"""The probe's decisions, against a keeper that only notes what it is asked and a folder for /sys/module."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallscope.collector.core.slices import Window
from stallscope.collector.probes import Session
from stallscope.collector.probes.rds import modules, needs, spec
from stallscope.collector.probes.rds.probe import PROBE, RdsRows
from stallscope.collector.probes.rds.records import CONNECTION, window_rows
from stallscope.collector.probes.rds.tallies import ITEM_BITS, TALLY, TOP_PROCESSES, Kind
from stallscope.collector.row_builder import Context, Host
from stallscope.collector.settings import Settings
from stallscope.schemas.tables.health import ProbeState

S = 10**9
MAPPED = bytes(10) + b"\xff\xff"
KEY = MAPPED + bytes([10, 0, 0, 1]) + MAPPED + bytes([10, 0, 0, 2]) + bytes([4, 1])
SPEC = spec.probe_spec(PROBE, S)
MAINLINE = ["CANCELS_UNSEEN"]


def lacks_of_absent_modules():
    parts = [(each["target"], each.get("module")) for each in SPEC["programs"]]
    parts += [(each["macro"], each["module"]) for each in SPEC["symbols"]]
    return [name for name, module in parts if module and not modules.is_live(module)]


def tally(kind, item, count=0, amount=0, place=0, pid=0, comm=b"", index=0):
    return TALLY.pack(kind << ITEM_BITS | item, place, index, count, amount, pid, comm)


def rows_of(connections, tallies=(), skipped=MAINLINE):
    packed, unmeasured = b"".join(tallies), needs.unmeasured(skipped)
    return window_rows(Window(S, 2 * S, 0), connections, packed, unmeasured, "line{}".format).records()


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
        return {"refused": {}, "skipped": {"rds": MAINLINE + lacks_of_absent_modules()}}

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

    host.folder = tmp_path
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


def test_rds_that_is_built_in_is_attached_to_at_once(host):
    for name in ("rds", "rds_rdma"):
        (host.folder / name / "parameters").mkdir(parents=True)
    host.window(2)
    assert [row["ib_xmit"] for row in host.window(3)] == [6] and host.keeper.loads == ["load"]
    assert host.context.probes["rds"] == (ProbeState.ACTIVE, "")


@pytest.mark.parametrize(
    ("skipped", "null"),
    [
        (["rds_ib_inc_copy_to_user"], "recv_msg recv_bytes unread_timed unread_ns longest_unread_ns"),
        (["rds_rdma_free_op"], "rdma_reads rdma_writes rdma_read_bytes rdma_write_bytes rdma_failures drops"),
        (["IB_SIGNALLED"], "gap_ns longest_gap_ns"),
        (["rds_send_path_reset"], "reconnects retransmits"),
        (["rds_tcp_xmit", "rds_send_worker"], ""),
    ],
)
def test_what_a_kernel_lacks_costs_only_its_own_columns(skipped, null):
    (row,) = rows_of(record(send_msg=1), skipped=[*MAINLINE, *skipped])
    assert {name for name, value in row.items() if value is None} == set(null.split())


def test_a_kernel_whose_cancels_go_unseen_has_no_total_of_drops():
    (row,) = rows_of(record(drops=[0, 0, 0, 2, 0, 0]), skipped=[])
    assert row["drops"] is None and row["drop_reasons"] == [{"reason": "no_socket", "count": 2}]
    assert "for drops: the kernel lacks a function that sees cancelled" in PROBE.limits(Settings("a"), [])


def test_every_need_is_something_that_the_probe_asks_for():
    asked = {each["target"] for each in SPEC["programs"]} | {each["macro"] for each in SPEC["symbols"]}
    assert {name for table in needs._NEEDS.values() for names in table.values() for name in names} <= asked


def test_tallies_become_senders_errors_and_blocked_threads():
    tallies = [tally(Kind.SENDER, pid, pid, 10 * pid, comm=b"lms\xff") for pid in range(1, TOP_PROCESSES + 3)]
    tallies += [tally(Kind.ERROR, code, 2) for code in (4, 11, 512)]
    waits = {Kind.BLOCKED: (7, 100), Kind.CONGESTED: (8, 20), Kind.WAS_CONGESTED: (8, 3)}
    tallies += [tally(kind, tid, 0, ns, 4000, 1, b"lms") for kind, (tid, ns) in waits.items()]
    # The same entry twice, as a walk of a changing map can give it.
    (row,) = rows_of(record(send_msg=50) + record(send_msg=5), tallies)
    assert (row["local"], row["peer"], row["tos"], row["transport"]) == ("10.0.0.1", "10.0.0.2", 4, "ib")
    assert row["send_msg"] == sum(sender["count"] for sender in row["senders"]) == 55
    assert (row["senders"][0]["comm"], row["senders"][-1]["pid"]) == ("lms\\xff", 0)
    assert row["errors"] == [{"name": "EAGAIN", "count": 2}, {"name": "EINTR", "count": 4}]
    assert (row["blocked_senders"], row["congested_senders"]) == (2, 1)
    assert (row["blocked_ns"], row["congested_ns"]) == (123, 23)
    assert [(each["tid"], each["congested"], each["ns"]) for each in row["blocked"]] == [
        (7, 0, 100),
        (8, 1, 23),
    ]


def test_tallies_become_readers_and_handlers():
    tallies = [
        tally(Kind.UNREAD_BY_STOPPED, 6, 0, 900, 4000, 5, b"lms"),
        tally(Kind.READ_LATE, 9, 4, 800, 4001, 9, b"lgwr"),
        tally(Kind.SENT_AFTER_IRQ, 77, 5, place=3),
        tally(Kind.RECEIVED_IN_THREAD, 30, 2, place=1, comm=b"ksoftirqd/1"),
        tally(Kind.RECEIVER, 9, 1, index=1),  # of another connection
    ]
    (row,) = rows_of(record(longest_unread_ns=300, longest_gap_ns=10**6, longest_gap_start=S - 5), tallies)
    assert (row["longest_unread_ns"], row["longest_gap_offset_ns"], row["receivers"]) == (900, -5, [])
    assert [tuple(each.values()) for each in row["unread"]] == [
        (5, 6, "lms", 4000, 1, 900),
        (9, 9, "lgwr", 4001, 0, 200),
    ]
    assert [tuple(each.values()) for each in row["handlers"]] == [
        ("send", 3, 77, 0, "line77", 5),
        ("receive", 1, None, 30, "ksoftirqd/1", 2),
    ]


@given(
    st.lists(
        st.tuples(st.integers(1, 30), st.integers(0, 2**30), st.integers(0, 2**40), st.binary(max_size=16))
    )
)
def test_folding_processes_keeps_their_totals(reads):
    (row,) = rows_of(
        record(), [tally(Kind.RECEIVER, pid, n, size, comm=comm) for pid, n, size, comm in reads]
    )
    assert sum(each["count"] for each in row["receivers"]) == sum(each[1] for each in reads)
    assert sum(each["bytes"] for each in row["receivers"]) == sum(each[2] for each in reads)
    assert len(row["receivers"]) <= TOP_PROCESSES + 1
