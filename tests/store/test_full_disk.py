"""The commands on a disk that really is full."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stallscope.schemas.batch import encode_split
from tests.disks import fill, small_disk
from tests.store.support import noise

pytestmark = [pytest.mark.kernel, pytest.mark.waits, pytest.mark.one_engine]

TRACE = Path(__file__).parents[1] / "collector/importers/samples/tracefs.txt"
MERGE = """import chdb, sys
chdb.connect(sys.argv[1]).query("OPTIMIZE TABLE stallscope.thread_intervals_data FINAL")"""


@pytest.fixture
def disk(tmp_path):
    """Its folder as seen from here, and ways to run Python and stallscope where it is mounted."""
    with small_disk(tmp_path / "disk", 200 * 2**20) as folder:

        def python(*words):
            inside = ["nsenter", "--mount", "--target", folder.parts[2], sys.executable]
            return subprocess.run([*inside, *words], capture_output=True, text=True)

        yield (
            folder,
            python,
            lambda *words: python("-m", "stallscope", *words, "--store", tmp_path / "disk/store"),
        )


def days(result):
    return [row["days"] for row in json.loads(result.stdout)["retention"]]


def test_retention_is_refused_and_the_store_still_answers(disk):
    folder, _, command = disk
    assert command("import", TRACE, "--host", "a").returncode == 0
    filler = fill(folder)
    refused = command("retention", "--summary", "30d")
    assert refused.returncode == 1 and refused.stderr.startswith("error: The store's disk is full")
    assert days(command("retention", "--format", "json")) == [3, 30, 90, None, 3, 365]
    (host,) = json.loads(command("hosts", "--format", "json").stdout)["hosts"]
    assert host["host"] == "a"

    # With as little room as the store itself leaves, rows are refused but retention can be shortened.
    os.truncate(filler, filler.stat().st_size - 10 * 2**20)
    assert "disk is full" in command("import", TRACE, "--host", "b").stderr
    assert days(command("retention", "--summary", "30d", "--format", "json")) == [3, 30, 30, None, 3, 365]
    assert json.loads(command("hosts", "--format", "json").stdout)["hosts"] == [host]


def test_a_full_disk_with_no_spare_room_is_named_as_the_cause(disk):
    folder, _, command = disk
    assert command("import", TRACE, "--host", "a").returncode == 0
    (folder / "store/clickhouse/spare").unlink()
    fill(folder)
    assert command("retention", "--summary", "30d").stderr.startswith("error: The store's disk is full")


def test_retention_does_not_wait_for_room_to_rewrite_a_large_part(disk, tmp_path):
    folder, python, command = disk
    (tmp_path / "batches").mkdir()
    for sequence in range(0, 200, 10):
        for piece in encode_split(noise("a", sequence)):
            (tmp_path / f"batches/{piece.header.sequence}.batch").write_bytes(piece.payload)
    assert command("import", tmp_path / "batches").returncode == 0
    assert python("-c", MERGE, tmp_path / "disk/store/clickhouse").returncode == 0
    # The parts that went into it would make room as they were deleted.
    for part in (folder / "store/clickhouse/data/stallscope/thread_intervals_data").glob("*_0"):
        shutil.rmtree(part)
    filler = fill(folder)
    os.truncate(filler, filler.stat().st_size - 5 * 2**20)

    changed = command("retention", "--summary", "30d", "--format", "json")
    assert days(changed) == [3, 30, 30, None, 3, 365]
    assert "the disk lacks the room" in json.loads(changed.stdout)["warnings"][0]
    assert (
        command("sql", "SELECT count() FROM sched_intervals", "--format", "csv").stdout.split()[1]
        == "1000000"
    )
