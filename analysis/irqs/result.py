from dataclasses import dataclass

from stallscope.analysis.shared.result import Irq, RangeResult


@dataclass(frozen=True)
class Irqs(RangeResult):
    irqs: list[Irq]
