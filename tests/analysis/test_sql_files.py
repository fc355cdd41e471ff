"""A report's SQL file runs as it stands, with ClickHouse itself binding the parameters."""

import re
import uuid
from pathlib import Path
from urllib.parse import urlencode

import pytest

from stallscope import analysis
from stallscope.store import open_store
from tests.store.servers import run_sql, shared_server

pytestmark = [pytest.mark.slow, pytest.mark.one_engine]

FILES = [path for path in sorted(Path(analysis.__file__).parent.glob("*/sql/*.sql")) if path.stem != "parts"]
COLUMNS = {"column": "comm", "table": "cpu_windows", "frames": "frames", "by": "thread", "horizon": "thread"}
# What stands in where any of several files may be given.
SUBQUERIES = {
    "overlapping": "intervals",
    "packed": "pieces",
    "earliest": "item_events",
    "event_count": "item_events",
}


@pytest.fixture(scope="module")
def url():
    database = f"files_{uuid.uuid4().hex[:12]}"
    with open_store(f"{shared_server()}/{database}", create=True):
        yield f"{shared_server()}/?database={database}&default_format=JSON"


def paste(url, path, before=""):
    sql, values = path.read_text(), {}
    for name, kind in re.findall(r"\{(\w+):(\w+)", sql):
        if kind == "Identifier" and name not in COLUMNS:
            stem = SUBQUERIES.get(path.stem, name)
            source = next(
                each for each in FILES if each.stem == stem and each.parts[-3] in (path.parts[-3], "shared")
            )
            paste(url, source, f"CREATE OR REPLACE TABLE {stem} ENGINE = Memory AS\n")
            values[name] = stem
        else:
            text = "2026-01-01 00:00:00" if name.endswith("_time") else "a"
            values[name] = {
                "Identifier": COLUMNS.get(name),
                "Array": "[]",
                "Tuple": "('a','a','a')",
                "String": text,
                "DateTime64": "2026-01-01 00:00:00",
            }.get(kind, "1")
    settings = {f"param_{name}": value for name, value in values.items()}
    return run_sql(f"{url}&{urlencode(settings)}", before + sql)


@pytest.mark.parametrize("package", sorted({path.parts[-3] for path in FILES}))
def test_each_file_is_a_whole_statement(url, package):
    for path in (path for path in FILES if path.parts[-3] == package):
        assert '"meta"' in paste(url, path), path


def test_no_python_in_analysis_holds_a_statement():
    sources = Path(analysis.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if re.search(r"SELECT\s[^`]*\sFROM\s", path.read_text())] == []
