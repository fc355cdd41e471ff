"""A report is one package in analysis and one in render. Nothing else needs to know of it."""

import json
import subprocess
import sys

import pytest

from tests.analysis.synthetic import Run, S, stored, thread
from tests.copies import copy_package
from tests.tracing import stallscope

pytestmark = [pytest.mark.slow, pytest.mark.one_engine]

FILES = {
    "analysis/busy/__init__.py": '"""Show who ran longest."""',
    "analysis/busy/sql/busy.sql": """
SELECT comm, sum(run_ns) AS ran_ns FROM thread_windows WHERE {windows:Bool} AND {threads:Bool}
GROUP BY comm HAVING ran_ns >= {least:UInt64} ORDER BY ran_ns DESC LIMIT {top:UInt64}
""",
    "analysis/busy/result.py": """
from dataclasses import dataclass
from typing import TypedDict

from stallscope.analysis.shared.result import RangeResult

class Program(TypedDict):
    comm: str
    ran_ns: int

@dataclass(frozen=True)
class Busy(RangeResult):
    programs: list[Program]
""",
    "analysis/busy/report.py": """
from dataclasses import dataclass
from typing import Annotated

from stallscope.analysis.busy.result import Busy, Program
from stallscope.analysis.shared.queries import Queries
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.result import shaped
from stallscope.analysis.shared.scope import resolve
from stallscope.common.options import duration, duration_option

@dataclass(frozen=True)
class BusyRequest(Request):
    at_least: Annotated[int, duration_option("Leave out the rest.")] = duration("1ms")

def busy(store, request):
    scope = resolve(store, request.selection)
    rows = scope.query(Queries(__package__).busy, least=request.at_least)
    return Busy([shaped(Program, row) for row in rows], range=scope.range())

REPORT = Report(BusyRequest, busy)
""",
    "render/busy/__init__.py": """
from stallscope.common.units import duration
from stallscope.render.page import Column, Renderer

COLUMNS = [Column("COMM", "comm"), Column("RAN", "ran_ns", duration)]
RENDERER = Renderer({"table": lambda page, result: page.table("programs", "", COLUMNS)})
""",
}
SCRIPT = """
import json, sys, stallscope
with stallscope.open(sys.argv[1]) as store:
    print(json.dumps(store.busy(at_least="2s")))
assert "typer" not in sys.modules
"""


def test_two_packages_give_a_command_with_help_and_formats_and_a_method(tmp_path):
    package, environment = copy_package(tmp_path)
    for name, text in FILES.items():
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(text)
    threads = [thread(1, "db", run_ns=3 * S), thread(2, "sh", run_ns=S)]
    with stored(tmp_path, [Run("a").window(0, thread_windows=threads)]) as store:
        location = store.location

    def printed(*arguments):
        return stallscope(*arguments, env=environment).stdout

    assert "  busy         Show who ran longest\n" in printed("--help")
    assert printed("busy", "--store", location) == "COMM    RAN\ndb    3.00s\nsh    1.00s\n"
    data = json.loads(printed("busy", "--at-least", "2s", "--format", "json", "--store", location))
    assert data["programs"] == [{"comm": "db", "ran_ns": 3 * S}]
    python = [sys.executable, "-P", "-c", SCRIPT, location]
    assert json.loads(subprocess.run(python, env=environment, capture_output=True, check=True).stdout) == data
