"""Six hosts, really traced: this one, in turn, under six names."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.tracing import Recording, running, stallscope

pytestmark = [pytest.mark.kernel, pytest.mark.thorough]

WORKLOAD = [sys.executable, "-IS", Path(__file__).with_name("workload.py"), "2"]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    for number in range(1, 7):
        options = ["--host", f"db{number}", "--window", "1s", "--detail", "off"]
        with running("collect", "--output", folder / "batches" / str(number), *options):
            subprocess.run([*WORKLOAD, *(["hog"] if number == 6 else [])], check=True)
    stallscope("import", folder / "batches", "--store", folder / "store")
    return Recording(folder / "store")


def test_the_host_with_the_hog_is_marked_alone_and_the_hog_is_named(fleet):
    report = fleet.report("compare", "--comm", "ledger", "--host", "db[2-6]")
    assert [row["outlier"] for row in report["hosts"]] == [True, False, False, False, False], report
    assert (report["hosts"][0]["host"], report["hosts"][0]["top_thief"]) == ("db6", "backup.sh")
    assert (report["differences"][0]["name"], report["differences"][0]["relation"]) == (
        "backup.sh",
        "neighbour",
    )


def test_among_five_alike_none_is_marked(fleet):
    report = fleet.report("compare", "--comm", "ledger", "--host", "db[1-5]")
    assert [row["outlier"] for row in report["hosts"]] == [False] * 5, report
