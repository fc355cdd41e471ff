"""A probe is one folder and its tables: a copy of the package gains them, and no other file changes."""

import pytest

from tests.copies import copy_package
from tests.tracing import stallscope

pytestmark = [pytest.mark.kernel, pytest.mark.waits]

FILES = {
    "collector/probes/execs/__init__.py": "",
    "collector/probes/execs/execs.bpf.c": """
int on_exec(u64 *ctx)
{
	struct here here;
	struct event event = { .other = FIELD(u32, ARGUMENT(2), EXEC_ARGC) };

	if (find_here(&here))
		emit(&here, EVENT_EXEC, 0, tid_of(ARGUMENT(0)), &event);
	return 0;
}
""",
    "collector/probes/execs/probe.py": """
from stallscope.collector.probes import Probe, symbols
from stallscope.collector.row_builder import RowBuilder
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.execs import EXECS

EXEC = 200


class ExecRows(RowBuilder):
    def detail(self, sliced):
        events, slots, _ = sliced.events_of(EXEC)
        columns = {"time": events["time"] + sliced.window.clock_offset, "argc": events["other"]}
        return [Rows(EXECS, columns | sliced.threads.columns(slots))]


class ExecProbe(Probe):
    name = "execs"
    purpose = "the programs that are started"
    requires = ("sched",)

    def spec(self, settings):
        return self.make_spec(
            ["execs.bpf.c"],
            tracepoints={"sched_process_exec": "on_exec"},
            symbols=symbols({"EXEC_ARGC": ["linux_binprm.argc"]}),
            defines={"EVENT_EXEC": EXEC},
        )

    def start(self, session):
        return [ExecRows()]


PROBE = ExecProbe()
""",
    "schemas/tables/execs.py": """
from stallscope.schemas.columns import Column, Table, Tier
from stallscope.schemas.tables.sched import THREAD

ARGC = Column("argc", "UInt32", "how many arguments it was given")
EXECS = Table("execs", Tier.DETAIL, "A thread started a program.", key=("thread",), columns=(*THREAD, ARGC))
""",
}


def test_its_rows_are_recorded_and_read_back(tmp_path):
    package, environment = copy_package(tmp_path)
    for name, text in FILES.items():
        (package / name).parent.mkdir(exist_ok=True)
        (package / name).write_text(text)
    store, command = tmp_path / "store", ["sh", "-c", "echo $$; exec true a b c"]
    pid = int(
        stallscope("record", "--store", store, "--probes", "execs", "--", *command, env=environment).stdout
    )

    query = f"SELECT argc FROM execs WHERE pid = {pid} ORDER BY time"
    found = stallscope("sql", query, "--store", store, "--format", "csv", env=environment).stdout
    assert found.split() == ["argc", "3", "4"]
