"""Captures in a real store: listing, pinning, and what the aggregator does on seeing one."""

import time

import pytest

from stallscope.aggregator.captures import CaptureFollower
from stallscope.analysis.captures.report import captures, pin
from stallscope.analysis.shared.selection import Selection
from stallscope.collector.core.slices import Window
from stallscope.collector.probes.rds.stalls import SendStalls
from stallscope.collector.row_builder import Stall
from stallscope.collector.settings import DetailMode
from stallscope.common.errors import StallscopeError
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.rds import RDS_ADDRESSES, RDS_WINDOWS
from stallscope.transport.capture import Request
from tests.collector.recorder.support import Rig, taking_turns
from tests.store.servers import new_store
from tests.store.support import SECOND, START, batch_of


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with new_store(tmp_path_factory.mktemp("store")) as opened:
        yield opened


def seconds_by_class(store, host):
    rows = store.query(
        "SELECT toString(retention) AS class, sum(duration_ns) / 1e9 AS s FROM cpu_spans"
        " WHERE host = {host:String} GROUP BY class",
        {"host": host},
    )
    return {row["class"]: row["s"] for row in rows}


def test_pinning_takes_overlapping_captures_along_and_no_others(store):
    rig = Rig(taking_turns(20_000), host="pinned")
    for id, at_ms in (("a1", 4_000), ("b2", 6_000), ("c3", 15_000)):
        rig.run_to(at_ms).ask(last_ms=3_000, id=id)
    store.insert(rig.run_to(20_000).finish().sink.batches)
    here = Selection(hosts=["pin*"])
    with pytest.raises(StallscopeError, match="no capture 'ff'"):
        pin(store, here, ["c3", "ff"])
    pin(store, here, ["a1"])
    listed = captures(store, here)["captures"]
    assert [(row["id"], row["pinned"]) for row in listed] == [("c3", False), ("b2", True), ("a1", True)]
    assert (listed[0]["cause"], listed[0]["stall_ns"], listed[0]["stall_time"]) == ("request", None, None)
    assert seconds_by_class(store, "pinned") == {"keep": 5, "capture": 3}
    later = Selection(hosts=["pinned"], since=START + 13 * SECOND)
    assert [row["id"] for row in captures(store, later)["captures"]] == ["c3"]


def test_a_capture_of_streamed_detail_raises_its_class(store):
    rig = Rig(taking_turns(9_000), DetailMode.ALWAYS, "streaming").run_to(5_000)
    rig.ask(last_ms=2_000, next_ms=1_000)
    batches = rig.run_to(8_500).finish().sink.batches
    store.insert(batches)
    for batch in batches:
        CaptureFollower(store, pytest.fail).on_stored(batch)
    assert seconds_by_class(store, "streaming") == {"detail": 5.5, "capture": 3}


@pytest.mark.parametrize(("age_s", "asked_for"), [(10, [["db[[]2]"]]), (1000, [])])
def test_an_rds_stall_asks_its_peer_once_while_that_can_help(store, age_s, asked_for):
    now = time.time_ns()
    owned = {"db1": ["10.0.0.1", "172.17.0.1"], "db[2]": ["10.0.0.2"], "db2": ["10.0.0.3", "172.17.0.1"]}
    for host, addresses in owned.items():
        rows = Rows.from_records(RDS_ADDRESSES, [{"time": now, "address": each} for each in addresses])
        store.insert([batch_of(host, rows)])
    rig = Rig(taking_turns(9_000), host="db1", offset=now - age_s * SECOND).run_to(5_000)
    rig.probe.found = [Stall("rds", 0, 5 * SECOND, "x", peers=("10.0.0.2", "172.17.0.1", "10.9.9.9"))]
    requests = []
    follower = CaptureFollower(store, lambda payload: not requests.append(Request.decode(payload)))
    for batch in rig.run_to(9_000).finish().sink.batches * 2:
        follower.on_stored(batch)
    assert [request.hosts for request in requests] == asked_for
    for request in requests:
        assert (request.id, request.peer_of) == (rig.captures[0]["id"], "db1")
        assert [host for host in owned if request.concerns(host)] == ["db[2]"]


def test_what_counts_as_an_rds_send_stall():
    stalls = SendStalls()

    def window(end_s, **peers):
        records = [
            {"time": 0, "local": "a", "peer": peer, "send_msg": 0, **row} for peer, row in peers.items()
        ]
        stalls.note(Rows.from_records(RDS_WINDOWS, records), Window(0, end_s * SECOND, 0))
        return [(stall.start // SECOND, stall.name, stall.peers) for stall in stalls.take(3 * SECOND)]

    blocked = {"blocked_senders": 1}
    assert window(10, b=blocked, c={**blocked, "send_msg": 9}, d={"stuck_ns": SECOND}, e={}) == []
    assert window(20, b=blocked, c={**blocked, "send_msg": 9}) == [(10, "<a,b,0>", ("b",))]
    assert window(30, b=blocked, d={"stuck_ns": 4 * SECOND}) == [(26, "<a,d,0>", ("d", "b"))]
    assert stalls.take(SECOND) == []
