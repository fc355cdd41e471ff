import pytest

from tests.pipeline.disks import NoSmallDisk
from tests.pipeline.faults import FAULTS, run_faults


def test_after_one_fault_of_each_kind_every_batch_is_stored_once_or_shown_as_lost(tmp_path):
    try:
        results = run_faults(tmp_path, seed=1, count=len(FAULTS), longest=60)
    except NoSmallDisk as reason:
        pytest.skip(str(reason))
    assert results["roomy"]["stored"] > 0 == results["roomy"]["lost"]
    assert results["cramped"]["shown_lost"] >= results["cramped"]["lost"]
