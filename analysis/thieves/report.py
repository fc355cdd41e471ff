from dataclasses import dataclass
from typing import Annotated

from stallscope.analysis.shared import histograms, victims
from stallscope.analysis.shared.interrupts import thread_irqs
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.result import shaped
from stallscope.analysis.shared.scope import Queryable, Scope, resolve
from stallscope.analysis.shared.sources import ANY_GRAIN, ROWS_ONLY
from stallscope.analysis.thieves.ranking import SQL, top_thieves, top_victims
from stallscope.analysis.thieves.result import By, NamedBucket, Percentiles, Thieves
from stallscope.common.background import alongside
from stallscope.common.options import Option

_BY = "Group by thread, process, comm, cgroup or host. Default: thread, or in rollups its name."


@dataclass(frozen=True)
class ThievesRequest(Request):
    by: Annotated[By | None, Option(_BY, "WHAT")] = None

    def wants(self, *tables: str) -> bool:
        """Each costs a scan, and one histogram of every thread on every host tells nobody anything."""
        if self.table:
            return self.table in tables
        return self.format != "table" or self.selection.filters_threads


def thieves(store: Queryable, request: ThievesRequest) -> Thieves:
    needs = ROWS_ONLY if request.by in (By.THREAD, By.PROCESS) else ANY_GRAIN
    scope = victims.with_renames_found(victims.with_threads_found(resolve(store, request.selection, needs)))
    by = request.by or By.THREAD
    warnings = alongside(lambda: loss_warnings(scope, ("sched", "irq")))
    omitted, irqs = {}, None
    ranked = alongside(lambda: top_thieves(scope, by))
    threads, omitted["threads"] = top_victims(scope, by)
    takers, relations, omitted["thieves"] = ranked.result()
    if request.wants("irqs"):
        irqs, omitted["irqs"] = thread_irqs(scope)
    buckets, percentiles = (
        _distributions(scope) if request.wants("histograms", "percentiles") else (None, None)
    )
    tables = threads, takers, relations, irqs, buckets, percentiles
    return Thieves(*tables, range=scope.range(), omitted=omitted, warnings=warnings.result(), by=by)


def _distributions(scope: Scope) -> tuple[list[NamedBucket], list[Percentiles]]:
    (row,) = scope.query(SQL.histograms)
    buckets: list[NamedBucket] = []
    percentiles = []
    for name in ("on_cpu", "off_cpu", "wait"):
        histogram = histograms.from_merged(row[f"merged_{name}"])
        buckets += [shaped(NamedBucket, bucket, name=name) for bucket in histograms.log2_rows(histogram)]
        points = {f"p{percent}_ns": histograms.percentile(histogram, percent) for percent in (50, 90, 99)}
        percentiles.append(shaped(Percentiles, points, name=name, count=sum(histogram.values())))
    return buckets, percentiles


REPORT = Report(ThievesRequest, thieves, Thieves.table_names())
