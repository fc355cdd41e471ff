"""Every released format's batches and store, recorded in guests, still give the same public views."""

import json
import subprocess
from pathlib import Path

import pytest

from stallscope.store import open_store
from tests.compatibility.contents import contents
from tests.tracing import stallscope


@pytest.mark.parametrize("kept", sorted(Path(__file__).parent.glob("format*")), ids=lambda path: path.name)
@pytest.mark.parametrize("form", ["batches", "store"])
def test_it_opens_whole(tmp_path, kept, form):
    if form == "batches":
        stallscope("import", kept / "batches", "--store", tmp_path / "store")
    else:
        subprocess.run(["tar", "-xf", kept / "store.tar.xz", "--no-same-owner"], cwd=tmp_path, check=True)
    expected = json.loads((kept / "views.json").read_text())
    assert sum(view["rows"] for view in expected.values()) > 1000
    with open_store(str(tmp_path / "store")) as store:
        assert {view: contents(store, view, held["columns"]) for view, held in expected.items()} == expected
