"""The tables with a row for each host, or for each of its steps."""

from collections.abc import Collection, Sequence
from functools import cache

from stallscope.analysis.compare.figures import PLATFORM, SQL, Figures
from stallscope.analysis.compare.onset import step_length
from stallscope.analysis.compare.peers import Against, Peers
from stallscope.analysis.compare.result import Step
from stallscope.analysis.compare.rule import BLOCKED, STEAL, STOLEN, Measure
from stallscope.analysis.compare.thefts import StolenTime
from stallscope.analysis.shared import histograms
from stallscope.analysis.shared.result import Row, share
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.trend.result import By
from stallscope.analysis.trend.steps import Steps

_SERIES_STEPS = 120
_PERCENTS = (50, 90, 99)


def verdict(host: Figures, peers: Peers | None, measures: Collection[Measure]) -> Row:
    """`outlier` is None for a host that was not ranked, and one of two hosts never is."""
    norm = peers.norm(STOLEN) if peers and host.value(STOLEN) is not None else None
    judged = peers is not None and peers.against is not Against.OTHER
    return {
        "host": host.host,
        "group": host.group,
        "status": host.status.value,
        "outlier": Measure.STOLEN in measures if judged and norm else None,
        "flags": [measure.value for measure in Measure if judged and measure in measures],
        "stolen_share": host.share(STOLEN),
        "usual_share": norm.usual if norm else None,
    }


def wait_percentiles(scope: Scope, hosts: Collection[str]) -> dict[str, Row]:
    merged = {
        row["host"]: histograms.from_merged(row["counts"]) for row in scope.on_hosts(hosts).query(SQL.waits)
    }
    return {
        host: {f"wait_p{p}_ns": histograms.percentile(merged.get(host, {}), p) for p in _PERCENTS}
        for host in hosts
    }


def particulars(host: Figures, stolen: StolenTime | None) -> Row:
    runnable = host.ratios[STOLEN].whole if host.totals else None
    top = stolen.described(stolen.by_thief.most_common(1)[0][0]) if stolen and stolen.by_thief else {}
    return {
        "top_thief": top.get("name"),
        "top_thief_relation": top.get("relation"),
        **{
            f"{relation}_share": share(stolen.relations[relation], runnable) if stolen else None
            for relation in ("neighbour", "own", "quota")
        },
        "irq_share": share(host.totals.get("interrupted"), runnable),
        "steal_share": host.share(STEAL),
        "blocked_share": host.share(BLOCKED),
        "migrations": host.totals.get("migrated"),
        "runnable_ns": runnable,
        "observed_ns": host.covered.observed_ns,
        **{name: host.health[f"last_{name}"] or None for name in PLATFORM},
    }


def series_rows(scope: Scope, hosts: Sequence[Figures]) -> list[Step]:
    """A step in which none of the workload was seen to be runnable has no row."""
    step_ns = step_length(scope, hosts, _SERIES_STEPS)
    steps = Steps(scope.on_hosts([host.host for host in hosts]), By.HOST, step_ns)
    steps.read_sums()
    iso = cache(scope.iso)
    return [
        {
            "host": host.host,
            "time": iso(start),
            "duration_ns": step_ns,
            "stolen_share": cell.stolen_ns / cell.runnable_ns,
            "runnable_ns": cell.runnable_ns,
            "workload": cell.workload,
        }
        for host in hosts
        for start, cell in sorted(steps.series[host.host].cells.items())
        if cell.runnable_ns
    ]
