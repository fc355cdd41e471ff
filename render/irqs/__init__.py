from stallscope.analysis.irqs.result import Irqs
from stallscope.common import units
from stallscope.render.page import Column, Page, Renderer


def show(page: Page, result: Irqs) -> None:
    page.header()
    page.table("irqs", "Interrupts", irq_columns(page), "No interrupt was recorded.")


def irq_columns(page: Page) -> list[Column]:
    per_cpu = any("cpu" in row for row in page.tables["irqs"])
    return [
        *page.host_column(),
        *([Column("CPU", "cpu", str)] if per_cpu else []),
        Column("KIND", "kind"),
        Column("IRQ", "irq", str),
        Column("NAME", "name"),
        Column("COUNT", "count", units.count),
        Column("TOTAL", "total_ns", units.duration),
        Column("MIN", "min_ns", units.duration),
        Column("AVG", "avg_ns", units.duration),
        Column("MAX", "max_ns", units.duration),
        Column("STDDEV", "variance", lambda variance: units.duration(variance**0.5)),
    ]


RENDERER = Renderer({"table": show})
