"""The `incidents` report for a terminal."""

from stallscope.analysis.incidents.result import Incident, Incidents
from stallscope.common import units
from stallscope.common.text import counted, listed
from stallscope.render.page import Column, Page, span

VICTIM_COLUMNS = [
    Column("HOST", "host"),
    Column("SERVICE", "service"),
    Column("FROM", "since", units.clock),
    Column("TO", "until", units.clock, spare=True),
    Column("STALLS", "stalls", units.count),
    Column("WORST", "worst_ns", units.duration),
    Column("LOST", "lost_ns", units.duration),
    Column("", lambda row: "background" * row["background"], hide_empty=True),
]


def show(page: Page, result: Incidents) -> None:
    if not result.incidents:
        page.line(nothing(result))
        return
    page.header()
    for row in result.incidents if page.shows("incidents") else ():
        heading = f"{row['id']}  {', '.join(marks(row))}  {when(row, result)}  {where(row)}"
        page.entry(heading, row["text"], result.details[row["id"]].question)
    if more := result.left_out_of("incidents"):
        page.note(f"And {more:,} more; --top 0 shows all.", "incidents")
    if result.victims:
        page.table("victims", "Victims", [*([Column("ID", "id", str)] if page.only else []), *VICTIM_COLUMNS])


def nothing(result: Incidents) -> str:
    covered = result.range
    return f"No incidents on {covered['host'] or counted(covered['hosts'], 'host')}, {span(covered)}."


def marks(row: Incident) -> list[str]:
    past = "new" if row["new"] else f"chronic ({counted(row['earlier_hours'], 'earlier hour')})"
    return ["ongoing" if row["ongoing"] else "ended", past, *["background"] * row["background"]]


def when(row: Incident, result: Incidents) -> str:
    since, until, today = (
        units.clock(row["since"]),
        units.clock(row["until"]),
        result.range["until"][:10] + " ",
    )
    end = "" if row["ongoing"] else f" to {until.removeprefix(since[:11])}"
    return f"{'since ' * row['ongoing']}{since.removeprefix(today)}{end}"


def where(row: Incident) -> str:
    return (f"{listed(row['services'], 2)} on " if row["services"] else "") + listed(row["hosts"], 2)
