"""What the aggregator does on seeing a capture."""

import time

import pytest

from stallscope.aggregator.captures import CaptureFollower
from stallscope.collector.row_builder import Stall
from stallscope.collector.settings import DetailMode
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.rds import RDS_ADDRESSES
from stallscope.transport.capture import Request
from tests.collector.recorder.support import Rig, taking_turns
from tests.store.servers import new_store
from tests.store.support import SECOND, batch_of, seconds_by_class


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with new_store(tmp_path_factory.mktemp("store")) as opened:
        yield opened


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
