"""When each host's RDS probe was counting. Only there does no row mean no traffic."""

from collections import Counter, defaultdict
from dataclasses import replace

from stallscope.analysis.rds.lanes import PARTS, SQL
from stallscope.analysis.rds.result import RdsRange
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.scope import LONGEST_WINDOW, Scope
from stallscope.common.text import listed
from stallscope.common.units import duration

_LATE_WINDOWS = 3


class Watched:
    """Steps begin at UTC multiples of `step_ns`. A window belongs to the step that it starts in."""

    def __init__(self, scope: Scope, step_ns: int) -> None:
        self.step_ns = step_ns
        self.steps = range(scope.start // step_ns, (scope.end - 1) // step_ns + 1)
        self._by_host: defaultdict[str | None, Counter[int]] = defaultdict(Counter)
        uncounted = [row["host"] for row in scope.query(SQL.uncounted_hosts)]
        for row in scope.query(SQL.watched, step=step_ns, uncounted=uncounted):
            self._by_host[row["host"]][row["step"]] = row["ns"]
            self._by_host[None][row["step"]] = max(self._by_host[None][row["step"]], row["ns"])
        self.hosts = sorted(host for host in self._by_host if host is not None)

    def ns(self, host: str | None, step: int | None = None) -> int:
        """In one step or in all; with no host, on whichever was watched longest."""
        steps = self._by_host[host]
        return steps.total() if step is None else steps[step]

    def rate(self, count: int | None, host: str | None, step: int | None = None) -> float | None:
        ns = self.ns(host, step)
        return round(count * 10**9 / ns, 3) if ns and count is not None else None


def longest_window(scope: Scope) -> int:
    return max(1, int(scope.query(SQL.longest_window)[0]["ns"]))


def report_range(scope: Scope) -> RdsRange:
    return RdsRange(**scope.range(), rds_hosts=len(scope.query(SQL.counting_hosts)))


def rds_warnings(scope: Scope) -> list[str]:
    rows = scope.query(
        SQL.unattached, unattached=PARTS["unattached_in_rollups" if scope.by_name else "unattached"]
    )
    unattached = (
        f"On {listed(row['host'] for row in rows)} the probe was not attached to rds_rdma for all of "
        "the range, so ib_xmit and send_cqe are short or missing. collector_health has the reason"
    )
    return [*loss_warnings(scope, ("rds",)), *([unattached] if rows else []), *_late(scope)]


def _late(scope: Scope) -> list[str]:
    """A collector that fell behind stores many windows as one row, which may start before the range."""
    reaching = replace(scope, start=max(0, scope.start - LONGEST_WINDOW))
    rows = reaching.query(SQL.late_rows, late=_LATE_WINDOWS * longest_window(scope))
    return [
        f"The collector fell behind on {listed(row['host'] for row in rows)}, and stored up to "
        f"{duration(worst['ns'])} of counts at their start. Short stalls in that time are missed"
        for worst in rows[:1]
    ]
