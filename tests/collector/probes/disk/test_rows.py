from types import SimpleNamespace

from stallscope.collector.core.slices import Window
from stallscope.collector.probes import Session
from stallscope.collector.probes.disk.probe import DiskRows
from stallscope.collector.probes.disk.sums import SUM
from stallscope.collector.row_builder import Context, Host
from stallscope.collector.settings import Settings
from stallscope.schemas.tables.disk import MOST_PROCESSES

S = 10**9


def entry(pid, flight_ns, device=b"vda"):
    return SUM.pack(device, pid, 0, 0, 0, b"app\0junk" if pid else b"", 1, 4096, 512, flight_ns, flight_ns)


class Kernel:
    def __init__(self, *entries):
        self.entries, self.now, self.calls = list(entries), 0, 0
        self.dropped = bytearray(8)
        keeper = SimpleNamespace(call=self.call, map=lambda name, length: self.dropped)
        self.context = Context(Host(), {})
        self.builder = DiskRows(Session(Settings("host"), self.context, keeper), lambda: self.now)

    def call(self, operation, period, sums):
        self.calls += 1
        taken, self.entries = self.entries, []
        return b"".join(taken)

    def close(self, number, *entries, late=0):
        self.entries += entries
        self.now = max(self.now, (number + 1) * S + late)
        tables = self.builder.close_window(Window(number * S, (number + 1) * S, 0))
        return [row for rows in tables for row in rows.records()]


def test_a_process_has_one_row_for_all_cpus_and_none_from_before_the_run():
    (row,) = Kernel(entry(9, 1)).close(0, entry(7, 10), entry(7, 30))
    names = ("pid", "comm", "requests", "bytes", "written_bytes", "flight_ns", "longest_ns")
    assert [row[name] for name in names] == [7, "app", 2, 8192, 1024, 40, 30]


def test_the_least_are_folded_on_their_own_device():
    many = [entry(pid, 100 + pid) for pid in range(1, MOST_PROCESSES + 3)]
    rows = Kernel().close(0, *many, entry(0, 1000), entry(5, 1, b"vdb"))
    folded = [
        (row["device"], row["comm"], row["requests"], row["flight_ns"]) for row in rows if not row["pid"]
    ]
    assert folded == [("vda", "", 3, 1203), ("vdb", "", 1, 1)]
    assert [row["pid"] for row in rows if row["pid"]] == list(range(3, MOST_PROCESSES + 3))


def test_a_late_collectors_row_covers_the_windows_that_it_missed():
    kernel = Kernel()
    assert [row["window_ns"] for row in kernel.close(0, entry(7, 1), late=S + 5)] == [2 * S]
    assert kernel.close(1, entry(7, 1)) == []
    assert [row["window_ns"] for row in kernel.close(2)] == [S]


def test_only_a_crowded_map_is_drained_between_windows_and_drops_are_losses():
    kernel = Kernel()
    calls = kernel.calls
    kernel.builder.poll()
    assert kernel.calls == calls
    kernel.dropped[0] = 3
    kernel.close(0, *[entry(7, 1)] * 200)
    kernel.entries, kernel.dropped[0] = [entry(7, 1)], 5
    kernel.builder.poll()
    assert not kernel.entries
    assert [row["requests"] for row in kernel.close(1, entry(7, 1))] == [2]
    assert kernel.context.losses["disk", "map_full"] == 5
