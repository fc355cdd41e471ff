"""Captures in a real store: listing and pinning."""

import pytest

from stallscope.analysis.shared.selection import Selection
from stallscope.common.errors import StallscopeError
from tests.analysis.reports import answer
from tests.collector.recorder.support import Rig, taking_turns
from tests.store.servers import new_store
from tests.store.support import SECOND, START, seconds_by_class


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with new_store(tmp_path_factory.mktemp("store")) as opened:
        yield opened


def test_pinning_takes_overlapping_captures_along_and_no_others(store):
    rig = Rig(taking_turns(20_000), host="pinned")
    for id, at_ms in (("a1", 4_000), ("b2", 6_000), ("c3", 15_000)):
        rig.run_to(at_ms).ask(last_ms=3_000, id=id)
    store.insert(rig.run_to(20_000).finish().sink.batches)
    here = Selection(hosts=["pin*"])
    with pytest.raises(StallscopeError, match="no capture 'ff'"):
        answer("captures", store, here, ids=["c3", "ff"], pin=True)
    answer("captures", store, here, ids=["a1"], pin=True)
    listed = answer("captures", store, here)["captures"]
    assert [(row["id"], row["pinned"]) for row in listed] == [("c3", False), ("b2", True), ("a1", True)]
    assert (listed[0]["cause"], listed[0]["stall_ns"], listed[0]["stall_time"]) == ("request", None, None)
    assert seconds_by_class(store, "pinned") == {"keep": 5, "capture": 3}
    later = Selection(hosts=["pinned"], since=START + 13 * SECOND)
    assert [row["id"] for row in answer("captures", store, later)["captures"]] == ["c3"]
