"""One server, on a store with something of everything."""

import re
from contextlib import contextmanager

import pytest

from tests.analysis.incidents.written import host, locked, starved
from tests.analysis.rds import written as rds
from tests.analysis.stacks.conftest import HOSTILE, collector, disk
from tests.analysis.synthetic import S, stored, thread
from tests.analysis.timeline.scenes import shop_batches
from tests.tracing import running
from tests.web.client import Client


@contextmanager
def serving(store, *options):
    with running("serve", "--store", store, "--listen", 0, *options) as server:
        yield Client(re.search(r"ready: (\S+)", server.log)[1], server)


@pytest.fixture(scope="package")
def location(tmp_path_factory):
    lane = rds.lane("10.0.0.1", "10.0.0.2")
    stuck = lane | {"ib_xmit": 0, "send_cqe": 0, "queued": 500, "stuck_ns": 9 * S}
    runs = [
        host("Web1", [locked(20, 8, "orders", "backup"), starved(70, 2, HOSTILE, HOSTILE, 2)], range(12)),
        rds.host("rds1", *[lane] * 6, stuck, stuck, lane),
        collector("db1").window(
            0, thread_windows=[thread(1, "db")], stack_windows=[disk(count=2, blocked_ns=S)]
        ),
    ]
    with stored(tmp_path_factory.mktemp("web"), runs) as store:
        store.insert(shop_batches("shop"))
        return store.location


@pytest.fixture(scope="package")
def site(location):
    with serving(location) as client:
        yield client
