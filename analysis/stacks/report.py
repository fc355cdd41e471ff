from dataclasses import replace

from stallscope.analysis.shared.report import Report
from stallscope.analysis.shared.scope import Queryable, resolve
from stallscope.analysis.shared.sources import ANY_GRAIN, ROWS_ONLY
from stallscope.analysis.stacks.events import events
from stallscope.analysis.stacks.request import GRAPHS, StacksRequest
from stallscope.analysis.stacks.result import Events, Stacks
from stallscope.analysis.stacks.totals import totals


def stacks(store: Queryable, request: StacksRequest) -> Stacks | Events:
    selection = replace(request.selection, top=0) if request.format in GRAPHS else request.selection
    scope = resolve(store, selection, ROWS_ONLY if request.events else ANY_GRAIN)
    return (events if request.events else totals)(request.bind(scope), request)


REPORT = Report(StacksRequest, stacks, Stacks.table_names(), ("table", "json", "csv", *GRAPHS), top=30)
