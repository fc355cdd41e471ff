"""What each host or service lost in each step of a range."""

from collections import defaultdict
from dataclasses import dataclass, field

from stallscope.analysis.shared.containers import unit_name
from stallscope.analysis.shared.queries import Queries, flag
from stallscope.analysis.shared.result import Row, left_out
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.trend.result import By
from stallscope.schemas.services import service_of
from stallscope.schemas.waits import LONG_STALL

SQL = Queries(__package__)
MOST_ROWS = 2000


@dataclass
class Cell:
    stolen_ns: int = 0
    runnable_ns: int = 0
    blocked_ns: int = 0
    most_stolen: tuple[int, str] = (0, "")  # from the threads of one name
    longest_stall: tuple[int, str] = (0, "")

    def add(self, other: "Cell") -> None:
        self.stolen_ns += other.stolen_ns
        self.runnable_ns += other.runnable_ns
        self.blocked_ns += other.blocked_ns
        self.most_stolen = max(self.most_stolen, other.most_stolen)
        self.longest_stall = max(self.longest_stall, other.longest_stall)

    @property
    def workload(self) -> str | None:
        ns, name = self.longest_stall if self.longest_stall[0] else self.most_stolen
        return name if ns else None


@dataclass
class Series:
    cells: defaultdict[int, Cell] = field(default_factory=lambda: defaultdict(Cell))  # by each step's start
    filters: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


class Steps:
    def __init__(self, scope: Scope, by: By, step_ns: int) -> None:
        self._scope = scope.binding(by_host=flag(by is By.HOST), step_length=step_ns)
        self.series: defaultdict[str, Series] = defaultdict(Series)  # by name
        self.left_out = 0

    def read_sums(self) -> None:
        rows = self._scope.query(SQL.steps, most_rows=max(MOST_ROWS, len(self._scope.host_names)))
        self.left_out = left_out(rows)
        for row in rows:
            cells = self._series_of(row).cells
            for step, stolen, runnable, blocked, workload, most in row["steps"]:
                cells[step].add(Cell(stolen, runnable, blocked, (most, workload)))

    def stalls(self) -> list[Row]:
        return self._scope.query(SQL.stalls, least=LONG_STALL)

    def add_stalls(self, rows: list[Row]) -> None:
        for row in rows:
            self._series_of(row).cells[row["step"]].add(Cell(longest_stall=(row["longest"], row["victim"])))

    def _series_of(self, row: Row) -> Series:
        option = next((name for name in ("host", "comm", "cgroup") if row[f"of_{name}"]), "comm")
        series = self.series[row["of_host"] or service_of(unit_name(row["of_cgroup"]), row["of_comm"])]
        series.filters[option].add(row[f"of_{option}"])
        return series
