from types import SimpleNamespace

import pytest

from stallscope.collector.stalls.delays import Delays
from stallscope.collector.stalls.history import Thread
from stallscope.collector.stalls.lookups import Lookups
from stallscope.schemas.tables.stacks import NoStack
from stallscope.schemas.waits import DISK_REASONS, Resource
from tests.collector.core.script import MS


@pytest.mark.parametrize(("requests", "is_ordinary"), [(9000, True), (9, False)])
def test_blocks_past_the_rate_cap_are_taken_for_the_io_that_the_others_were(requests, is_ordinary):
    writer = Thread(pid=1, tid=1, comm="writer")
    tables = {
        "stack_windows": [
            {"stack": 0, "reason": NoStack.RATE, "syscall": "pwrite64", "blocked_ns": 800 * MS},
            {"stack": 7, "reason": min(DISK_REASONS), "syscall": "pwrite64", "blocked_ns": 100 * MS},
        ],
        "disk_windows": [
            {"device": "vda", "requests": requests, "flight_ns": 900 * MS, "longest_ns": 900 * MS // requests}
            | writer._asdict()
        ],
    }
    history = SimpleNamespace(
        rows=lambda table, *_, **__: tables[table], thread=lambda _: writer, tids_of=lambda _: [1]
    )
    (step,) = Delays(history, Lookups(), {}).of_block(writer, None, 900 * MS, 0, 1000 * MS)
    assert (step.resource_kind, step.resource, step.is_ordinary) == (Resource.DISK, "vda", is_ordinary)
