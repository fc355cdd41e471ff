"""The incidents and the trend of one range, which is then looked up only once."""

from dataclasses import dataclass
from functools import partial

from stallscope.analysis.incidents.report import IncidentsRequest, incidents_in, scope_of
from stallscope.analysis.incidents.result import Incidents
from stallscope.analysis.shared.report import Report
from stallscope.analysis.shared.result import Result
from stallscope.analysis.shared.scope import Queryable
from stallscope.analysis.trend.report import trend_in
from stallscope.analysis.trend.result import By, Trend
from stallscope.common.background import alongside


@dataclass(frozen=True)
class OverviewRequest(IncidentsRequest):
    by: By = By.HOST
    rows: int = 0  # of the trend


@dataclass(frozen=True, kw_only=True)
class Overview(Result):
    incidents: Incidents
    trend: Trend | None  # none if every host is silent


def overview(store: Queryable, request: OverviewRequest) -> Overview:
    scope, has_data = scope_of(store, request)
    # The incidents' warnings are of the same hosts and range.
    steps = alongside(partial(trend_in, scope, request.by, request.rows)) if has_data else None
    return Overview(incidents=incidents_in(scope, request, has_data), trend=steps.result() if steps else None)


REPORT = Report(OverviewRequest, overview)
