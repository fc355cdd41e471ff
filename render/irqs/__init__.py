"""The `irqs` report as a table."""

from __future__ import annotations

from stallscope.common import units
from stallscope.render.page import Column, Page


def show(page: Page) -> None:
    page.header()
    show_irqs(page, "Interrupts", empty="No interrupt was recorded.")


def show_irqs(page: Page, title: str, empty: str = "") -> None:
    per_cpu = any("cpu" in row for row in page.report["irqs"])
    columns = [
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
    page.table("irqs", title, columns, empty)
