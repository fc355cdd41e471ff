"""A report's result, on all that has been recorded for its store."""

from __future__ import annotations

from dataclasses import replace

from stallscope.analysis.shared.report import Asked, Report
from stallscope.analysis.shared.result import Result
from stallscope.common import progress
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.store import Store
from stallscope.workflows.loading import catch_up


def up_to_date(
    report: Report[Asked], store: Store, request: Asked, *, quiet: bool = False, reader: Store | None = None
) -> Result:
    """The report itself reads through `reader`, if that is given."""
    warnings = catch_up(store, quiet=quiet)
    progress.doing("Querying the store")
    try:
        result = report.run(reader or store, request)
    except StallscopeError as error:
        if not warnings or isinstance(error, UsageError):
            raise
        # What was not loaded may be why the report found nothing.
        raise StallscopeError("\n".join([error.cause, *warnings]), error.fix) from error
    return replace(result, warnings=[*warnings, *result.warnings]) if warnings else result
