import os
import re
import subprocess
import sys
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import stallscope
from stallscope.analysis import report_names
from stallscope.schemas.batch import Batch, Header
from stallscope.schemas.columns import Retention, Tier
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.cpu_spans import CPU_SPANS
from stallscope.schemas.tables.sched import THREAD_INTERVALS, Cause, State
from tests.analysis.compare.fleets import blocked, healthy, hogged, host
from tests.analysis.synthetic import T0, S, stored

START = datetime(2026, 3, 1, 3, tzinfo=UTC)


def switches(run):
    db = {
        "thread": 1,
        "pid": 101,
        "tid": 101,
        "comm": "db",
        "cpu": 0,
        "duration_ns": S,
        "began": Cause.SWITCH,
    }
    states = [(State.WAIT, Cause.SWITCH), (State.RUN, Cause.SWITCH), (State.SLEEP, Cause.WAKEUP)]
    rows = [db | {"time": T0 + n * S, "state": state, "ended": end} for n, (state, end) in enumerate(states)]
    span = Rows.from_records(CPU_SPANS, [{"time": T0, "duration_ns": 3 * S, "known": True}])
    header = Header(run.host, run.id, Tier.DETAIL, 0, Retention.KEEP, run.clock_offset_ns)
    run.batches.append(Batch(header, [Rows.from_records(THREAD_INTERVALS, rows), span]))
    return run


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    lane = {"local": "10.0.0.1", "peer": "10.0.0.2", "transport": "tcp", "send_msg": 5}
    runs = [
        *healthy(
            "db", 2, labels={"rack": "a"}, window=lambda n: blocked("journal", S) | {"rds_windows": [lane]}
        ),
        switches(host("db3", hogged(range(3, 6)), labels={"rack": "b"})),
    ]
    with stored(tmp_path_factory.mktemp("python"), runs) as store:
        yield store


@pytest.fixture(scope="module")
def reports(store):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stallscope.workflows.api.open_store", lambda *_, **__: nullcontext(store))
        return stallscope.open(store.location)


CALLS = [
    ("hosts", {"label": {"rack": "a"}}, "--label rack=a", "hosts"),
    (
        "thieves",
        {"host": ["db1", "db3"], "pid": 101, "by": "comm"},
        "--host db[13] --pid 101 --by comm",
        "thieves",
    ),
    ("irqs", {"per_cpu": True, "until": None}, "--per-cpu", "range"),
    ("why", {"comm": "db", "host": "db3"}, "--comm db --host db3", "causes"),
    (
        "compare",
        {"baseline": (START, START + timedelta(seconds=30))},
        "--baseline 2026-03-01T03:00..2026-03-01T03:00:30",
        "findings",
    ),
    (
        "stacks",
        {"since": START.replace(tzinfo=None), "tz": "+01:00"},
        "--since 2026-03-01T02:00Z --tz +01:00",
        "stacks",
    ),
    ("workqueues", {"top": 1}, "--top 1", "workqueues"),
    ("rds", {"interval": timedelta(seconds=30), "tos": 0}, "--interval 30s --tos 0", "series"),
    ("timeline", {"host": "db3"}, "--host db3", "switches"),
    ("incidents", {"threshold": timedelta(seconds=2), "comm": "db"}, "--threshold 2s --comm db", "range"),
    ("trend", {"by": "service"}, "--by service", "steps"),
]


@pytest.mark.parametrize(("name", "options", "flags", "table"), CALLS, ids=[c[0] for c in CALLS])
def test_a_method_returns_its_commands_json_and_prints_nothing(
    reports, cli, capsys, name, options, flags, table
):
    report = getattr(reports, name)(**options)
    assert capsys.readouterr() == ("", "")
    assert report[table] and report == cli.json(name, *flags.split())


def test_sql(reports):
    assert reports.sql("SELECT uniqExact(host) AS hosts FROM thread_time")["rows"] == [{"hosts": 3}]
    assert reports.sql("cpu_time", schema=True)["views"][0]["view"] == "cpu_time"


def test_every_report_has_a_method(reports):
    assert "why" in report_names() and all(getattr(reports, name).__doc__ for name in report_names())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"com": "db"}, "Did you mean 'comm'"),
        ({"live": "1s"}, "no option 'live'"),
        ({"by": "rack"}, "--by"),
        ({"top": "many"}, "--top.*integer"),
        ({"max_time": "0s"}, "--max-time.*more than zero"),
        ({"since": "soon"}, "not a time"),
        ({"host": []}, "host is empty"),
        ({"top": [1, 2]}, "takes one value"),
    ],
)
def test_mistakes(reports, options, message):
    with pytest.raises(stallscope.UsageError, match=message):
        reports.thieves(**options)


@pytest.mark.one_engine  # it needs a directory, and chdb 26.3 writes a line of its own to standard error
def test_the_example_in_the_docs_while_another_holds_the_store(tmp_path):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1].replace('"/var/lib/stallscope"', "")
    script = f"""
import sys, stallscope
assert not {{"typer", "numpy", "chdb"}} & set(sys.modules)
from tests.analysis.synthetic import stored
from tests.analysis.compare.fleets import hogged, host
from pathlib import Path
with stored(Path(sys.argv[1]), [host("db1", hogged())]):
    pass
left_open = stallscope.open()
{example}
assert "typer" not in sys.modules"""
    environment = os.environ | {"STALLSCOPE_STORE": str(tmp_path / "store")}
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, env=environment
    )
    assert (done.stdout, done.stderr, done.returncode) == ("backup.sh 18.0\nsshd 0.6\n", "", 0)
