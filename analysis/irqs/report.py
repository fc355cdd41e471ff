from dataclasses import dataclass
from typing import Annotated

from stallscope.analysis.irqs.result import Irqs
from stallscope.analysis.shared import victims
from stallscope.analysis.shared.interrupts import cpu_irqs, thread_irqs
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.scope import Queryable, resolve
from stallscope.analysis.shared.sources import ANY_GRAIN
from stallscope.common.errors import UsageError
from stallscope.common.options import Option


@dataclass(frozen=True)
class IrqsRequest(Request):
    per_cpu: Annotated[bool, Option("One row for each CPU.")] = False

    def __post_init__(self) -> None:
        if self.per_cpu and self.selection.filters_threads:
            raise UsageError(
                "A thread's interrupts are not stored by CPU", "Drop either --per-cpu or the thread filter"
            )


def irqs(store: Queryable, request: IrqsRequest) -> Irqs:
    scope = victims.with_threads_found(resolve(store, request.selection, ANY_GRAIN))
    of_threads = request.selection.filters_threads
    rows, omitted = thread_irqs(scope) if of_threads else cpu_irqs(scope, request.per_cpu)
    if of_threads and not rows and not victims.any_thread(scope):
        raise victims.no_thread(scope)
    warnings = loss_warnings(scope, ("irq", "sched") if of_threads else ("irq",))
    return Irqs(rows, range=scope.range(), omitted={"irqs": omitted}, warnings=warnings)


REPORT = Report(IrqsRequest, irqs)
