"""The `thieves` report as tables."""

from stallscope.analysis.thieves.result import By, Thieves
from stallscope.common import units
from stallscope.render.irqs import irq_columns
from stallscope.render.page import Column, Page, Renderer, Row, service_column

_RELATIONS = {
    "neighbour": "neighbours",
    "own": "own threads",
    "quota": "cgroup quota",
    "interrupt": "interrupts",
    "wakeup": "waking an idle CPU",
    "other": "small thieves",
    "unknown": "unknown",
}
_UNNAMED = {"wakeup": "(waking an idle CPU)", "other": "(small thieves)", "unknown": "(not recorded)"}
_HISTOGRAMS = {"on_cpu": "On the CPU", "off_cpu": "Off the CPU", "wait": "Waiting for a CPU"}


def show(page: Page, result: Thieves) -> None:
    page.header()
    by = result.by
    by_name = by is By.THREAD and result.range["source"] != "rows"
    title = "Victims, by WAIT + IRQ" + "; threads of one name are together" * by_name
    page.table("threads", title, _victim_columns(page, by, by_name))
    page.table("thieves", "Thieves", _thief_columns(page, by), empty="Nothing took any time from them.")
    if relations := result.relations:
        total = units.duration(sum(row["stolen_ns"] for row in relations))
        parts = ", ".join(f"{_RELATIONS[row['relation']]} {units.percent(row['share'])}" for row in relations)
        page.note(f"{total} stolen in all: {parts}.", "relations")
    if result.irqs:
        page.table("irqs", "Interrupts that hit them while they ran", irq_columns(page))
    for row in page.tables.get("percentiles", ()):
        if row["count"]:
            points = ", ".join(f"p{p} {units.duration(row[f'p{p}_ns'])}" for p in (50, 90, 99))
            title = f"{_HISTOGRAMS[row['name']]}: {points}"
            page.histogram(
                "histograms", title, [r for r in page.tables["histograms"] if r["name"] == row["name"]]
            )
            if not page.shows("histograms"):
                page.note(title, "percentiles")


def _victim_columns(page: Page, by: By, by_name: bool) -> list[Column]:
    pid, threads = Column("PID", "pid", str), Column("THREADS", "threads", units.count)
    names = {
        By.THREAD: [pid, Column("TID", "tid", str), Column("COMM", "comm"), *[threads] * by_name],
        By.PROCESS: [pid, Column("COMM", "comm"), threads],
        By.COMM: [Column("COMM", "comm"), threads],
        By.CGROUP: [Column("CGROUP", lambda row: row["unit_name"] or None), threads],
        By.HOST: [threads],
    }
    return [
        *([Column("HOST", "host")] if by is By.HOST else page.host_column()),
        *names[by],
        Column("RUN", "run_ns", units.duration),
        Column("WAIT", "wait_ns", units.duration),
        Column("IRQ", "irq_ns", units.duration),
        Column("BLOCKED", "blocked_ns", units.duration),
        Column("SLEEP", "sleep_ns", units.duration),
        Column("UNKNOWN", "unknown_ns", units.duration, hide_empty=True),
        Column("SWITCHES", "switches", units.count, spare=True),
        Column("MIGR", "migrations", units.count),
        Column("STEAL", "host_steal_share", units.percent),
    ]


def _thief_columns(page: Page, by: By) -> list[Column]:
    pid = Column("PID", "pid", str)
    ids = {By.THREAD: [pid, Column("TID", "tid", str)], By.PROCESS: [pid]}
    return [
        *page.host_column(),
        Column("STOLEN", "stolen_ns", units.duration),
        Column("SHARE", "share", units.percent),
        Column("COUNT", "count", units.count),
        Column("RELATION", "relation"),
        *ids.get(by, []),
        Column("NAME", lambda row: _thief_name(row, by)),
        *([service_column()] if by in ids else []),
    ]


def _thief_name(row: Row, by: By) -> str | None:
    if row["kind"] == "task" and by is By.THREAD and row["tid"] is None:
        return f"{row['name']} (folded)"
    if row["kind"] == "throttled":
        return f"quota of {row['unit']}"
    if row["kind"] in ("irq", "softirq"):
        return f"{row['kind']} {row['name']}"
    return _UNNAMED.get(row["kind"], row["name"] or None)


RENDERER = Renderer({"table": show})
