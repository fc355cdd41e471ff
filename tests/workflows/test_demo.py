import re

import pytest

from tests.tracing import Recording, stallscope


@pytest.mark.kernel
def test_the_demo_names_the_hog_shows_stacks_and_work_and_keeps_its_store(tmp_path):
    done = stallscope("demo", "--store", tmp_path / "store", "--duration", "2s")
    assert f"stallscope serve --store {tmp_path / 'store'}\n" in done.stderr
    sections = {part.split()[0]: part for part in done.stdout.split("$ stallscope ")[1:]}
    assert list(sections) == ["thieves", "stacks", "workqueues", "why"]
    assert re.search(r"^Thieves.*\n.*\n.*demo-hog", sections["thieves"], re.M)
    assert "schedule" in sections["stacks"] and "FUNCTION" in sections["workqueues"]
    assert "demo-hog" in sections["why"].split("\n\n")[0]
    batches = Recording(tmp_path / "store").sql(
        "SELECT count() > 0 AND countIf(sent IS NULL) = 0 AS sent FROM batches"
    )
    assert batches == [{"sent": 1}]  # only a batch that came through the broker has a send time
