"""The traces in cases/, one for each kind of awkward file, through the command and the store."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.waits

CASES = Path(__file__).with_name("cases")
MS = 10**6
PARTS = ("run", "sleep", "blocked", "wait", "unknown")


class Case:
    def __init__(self, cli, name):
        self._cli, self._host = cli, Path(name).stem
        result = cli("import", CASES / name, "--host", self._host)
        assert result.status == 0, result.err
        self.notes = result.err

    def report(self, *arguments):
        return self._cli.json(*arguments, "--host", self._host)

    def rows(self, columns, view, rest=""):
        query = f"SELECT {columns} FROM {view} WHERE host = '{self._host}' {rest}"
        return self._cli.json("sql", query)["rows"]

    def parts(self, tid=11):
        """In ms. The odd ns are left out: one ends the trace, and one keeps a gap's last event."""
        sums = ", ".join(f"sum({part}_ns) AS {part}" for part in PARTS)
        (row,) = self.rows(sums, "thread_time", f"AND tid = {tid}")
        return {part: round(ns, -1) / MS for part, ns in row.items() if round(ns, -1)}

    def thieves(self, tid=11):
        rows = self.report("thieves", "--tid", tid)["thieves"]
        return {
            row["name"] or row["kind"]: round(row["stolen_ns"], -1) / MS
            for row in rows
            if round(row["stolen_ns"], -1)
        }

    def verdict(self):
        (verdict,) = self.report("why", "--tid", 11)["verdict"]
        return verdict


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("killable-state.txt", {"run": 20, "blocked": 10, "wait": 40, "sleep": 10}),
        ("perf-event-terms.txt", {"run": 20, "sleep": 10, "wait": 40}),
        ("linux-2.6.txt", {"run": 20, "sleep": 10, "wait": 40}),
        ("system-trace.json", {"run": 20, "sleep": 20, "wait": 40}),
    ],
)
def test_other_spellings_of_a_wait_behind_backup(cli, name, parts):
    case = Case(cli, name)
    assert (case.parts(), case.thieves()) == (parts, {"backup": 40})
    assert (case.verdict()["status"], case.verdict()["name"]) == ("stalled", "backup")
    assert "Could not read" not in case.notes and "Skipped" not in case.notes


def test_a_loss_marker_behind_a_files_name(cli):
    case = Case(cli, "prefixed-loss.txt")
    assert (case.parts(), case.thieves()) == ({"run": 20, "sleep": 20, "unknown": 40}, {})
    assert "lost at least 340 events" in case.notes and "Could not read" not in case.notes
    assert (case.verdict()["status"], case.verdict()["name"]) == ("unclear", None)


def test_only_one_cpu_was_recorded(cli):
    case = Case(cli, "one-cpu-recorded.txt")
    assert case.parts() == {"run": 20, "wait": 3, "unknown": 788}
    assert case.thieves() == {"backup": 2, "wakeup": 1}
    assert "It has events only from CPU 0." in case.notes and "perf's -C" in case.notes
    assert (case.verdict()["status"], case.verdict()["name"]) == ("unclear", None)
    assert "did not record more than CPU 0" in " ".join(case.report("why", "--tid", 11)["warnings"])


def test_only_one_task_was_recorded(cli):
    case = Case(cli, "one-task-recorded.txt")
    assert [case.parts(tid) for tid in (11, 22, 33)] == [
        {"unknown": 4500},
        {"unknown": 4500},
        {"unknown": 3000},
    ]
    assert case.rows("count() AS n", "cpu_thefts") == [{"n": 0}]
    assert "the switches of only some tasks" in case.notes and "perf sched record -a" in case.notes
    why = case.report("why", "--tid", 11)
    assert [(verdict["status"], verdict["name"]) for verdict in why["verdict"]] == [("unclear", None)]
    assert "backup" not in str(why) and "did not record the switches of every task" in str(why["warnings"])


def test_a_wait_from_sched_waking_that_ends_elsewhere_two_windows_later(cli):
    case = Case(cli, "waking-only.txt")
    assert (case.parts(), case.thieves()) == ({"run": 20, "sleep": 500, "wait": 2000}, {"unknown": 2000})
    assert (case.verdict()["status"], case.verdict()["name"]) == ("unclear", None)
    assert "only" not in case.notes.replace("waking-only", "")


def test_a_softirq_that_is_preempted_and_resumes(cli):
    case = Case(cli, "preempted-softirq.txt")
    (irq,) = case.report("irqs")["irqs"]
    assert [irq[name] for name in ("name", "count", "total_ns", "max_ns")] == ["NET_RX", 1, 8 * MS, 8 * MS]
    assert case.parts(14) == {"run": 10, "wait": 6} and case.thieves(14) == {"db": 6}
    spans = case.rows("duration_ns, nested_ns", "irq_spans", "ORDER BY time")
    assert [tuple(span.values()) for span in spans] == [(3 * MS, 0), (5 * MS, 0)]


@pytest.mark.parametrize("address", ["(____ptrval____)", "0000000000000000", "  (ptrval)"])
def test_work_items_whose_addresses_are_hidden(cli, saved, address):
    text = (CASES / "hidden-pointers.txt").read_text().replace("(____ptrval____)", address)
    case = Case(cli, saved(text, f"hidden-{len(address)}{address.isdigit()}.txt"))
    (row,) = case.report("workqueues")["workqueues"]
    names = ("workqueue", "function", "queued", "count", "wait_ns", "run_ns", "cancelled", "held")
    assert [row[name] for name in names] == ["events", "sync_log", 1, 1, 3 * MS, 5 * MS, 0, 0]
    assert "items' addresses" in case.notes and "Could not read" not in case.notes
