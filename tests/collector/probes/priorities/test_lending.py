"""Priority inheritance on a real mutex, from the probe to the timeline."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.tracing import Recording, on_oldest_kernel, stallscope

INVERSION = str(Path(__file__).with_name("inversion.py"))


def check_loan(recording, tids, lent_prio):
    rows = recording.sql(
        "SELECT comm, old_prio, new_prio, lent, lender_tid, lender_name, lender_thread IS NOT NULL AS linked "
        f"FROM priority_lending WHERE tid = {tids['owner']} ORDER BY time"
    )
    assert [tuple(row.values()) for row in rows] == [
        ("owner", 130, lent_prio, True, tids["waiter"], "waiter", True),
        ("owner", lent_prio, 130, False, None, "", False),
    ]


@pytest.mark.kernel
def test_a_waiter_lends_its_nice_level(tmp_path):
    store = tmp_path / "store"
    recorded = stallscope(
        "record", "--store", store, "--probes", "priorities", "--", sys.executable, INVERSION
    )
    tids = json.loads(recorded.stdout)
    check_loan(Recording(store), tids, 120)
    both = [f"--tid={tid}" for tid in tids.values()]
    ktr = stallscope("timeline", "--store", store, *both, "--format", "ktr").stdout
    lent = rf'/waiter tid {tids["waiter"]}", point:"lend prio", .* linkedto:"[^"]*/owner tid {tids["owner"]}"'
    assert len(re.findall(lent, ktr)) == 1


@pytest.mark.guest
@on_oldest_kernel
def test_a_waiter_lends_its_real_time_priority(traced_guest):
    tids = json.loads(traced_guest.guest.run(["python3", INVERSION, "--real-time"]).stdout)
    check_loan(traced_guest.recording(), tids, 89)


@pytest.mark.kernel
def test_live_traces_this_host_with_detail():
    report = json.loads(stallscope("timeline", "--live", "300ms", "--top", "1", "--format", "json").stdout)
    assert len(report["switches"]) == 1
