"""The `trend` report, as a table and as a heat map."""

from stallscope.analysis.shared.result import Question
from stallscope.analysis.trend.result import By, Total, Trend
from stallscope.common import units
from stallscope.render import heat_map, links
from stallscope.render.document import OVERVIEW, Document
from stallscope.render.page import Column, Page, Renderer, Row
from stallscope.schemas.waits import OF_ELAPSED

_BARS, _BANDS = "▁▂▃▄▅▆▇█", (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7)
_MOST_BARS = 30


def show(page: Page, result: Trend) -> None:
    page.header()
    name = Column(result.by.upper(), "name")
    figures = [
        Column("STOLEN", "stolen_share", units.percent),
        Column("RUNNABLE", "runnable_ns", units.duration, spare=True),
        Column("BLOCKED", "blocked_ns", units.duration),
        Column("STALL", "worst_stall_ns", units.duration, hide_empty=True),
        Column("WORKLOAD", "workload"),
    ]
    if page.only == "steps":
        page.table("steps", "", [name, Column("TIME", "time", units.clock), *figures])
        return
    bars = _bars(result)
    title = "The share of runnable time that was stolen; ! is a stall"
    columns = [name, *figures, Column("OVER TIME", lambda row: bars[row["name"]], str)]
    page.table("totals", title, columns, "No thread was awake.")


def _bars(result: Trend) -> dict[str, str]:
    """Steps that share a bar show their worst. A blank has no data."""
    times = sorted({row["time"] for row in result.steps})
    merged = -(-len(times) // _MOST_BARS) or 1
    places = {time: place // merged for place, time in enumerate(times)}
    levels = {row["name"]: [0] * -(-len(times) // merged) for row in result.totals}
    for row in result.steps:
        own, place = levels[row["name"]], places[row["time"]]
        own[place] = max(own[place], _level(row))
    return {name: "".join(f" {_BARS}!"[level] for level in own) for name, own in levels.items()}


def _level(step: Row) -> int:
    share = step["stolen_share"] or 0
    share *= share * step["runnable_ns"] >= OF_ELAPSED * step["duration_ns"]
    return len(_BARS) + 1 if step["worst_stall_ns"] else 1 + sum(share >= band for band in _BANDS)


def document(result: Trend, asked: Question) -> Document:
    within = links.within(asked, result.range)
    strips = [_strip(result, total, within.but(**result.filters[total["name"]])) for total in result.totals]
    title = f"Time stolen from {heat_map.workload_of(asked)}, by {result.by}"
    context = heat_map.context(strips, result.steps, "name", result.zone, dims=True) | {
        "heading": title,
        "result": result,
        "noun": result.by.value,
        "remarks": "Lost most",
        "all": asked.but(top=0),
        "is_part": False,
    }
    return Document(title, "trend/page.html", context, [heat_map.STYLE], [heat_map.SCRIPT])


def _strip(result: Trend, total: Total, there: Question) -> heat_map.Strip:
    stall = f", stalled {units.duration(ns)}" if (ns := total["worst_stall_ns"]) else ""
    opens = there.but(OVERVIEW, by="service" if result.by is By.HOST else None)
    return heat_map.Strip(
        total["name"], total["stolen_share"], f"{total['workload'] or '-'}{stall}", opens, there
    )


RENDERER = Renderer({"table": show}, not_for_terminals=["html"], document=document)
