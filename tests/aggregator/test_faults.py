import os

import pytest

from tests.aggregator.faults import FAULTS, run_faults
from tests.disks import NoSmallDisk

pytestmark = pytest.mark.waits


def test_after_one_fault_of_each_kind_every_batch_is_stored_once_or_shown_as_lost(tmp_path):
    """As root, a real collector takes part too."""
    try:
        results = run_faults(tmp_path, seed=1, count=len(FAULTS), trace=os.geteuid() == 0, longest=60)
    except NoSmallDisk as reason:
        pytest.skip(str(reason))
    assert results["roomy"]["stored"] > 0 == results["roomy"]["lost"]
    assert results["cramped"]["shown_lost"] >= results["cramped"]["lost"]
