"""The `compare` report for a terminal: the answer first, then the evidence."""

from collections import defaultdict

from stallscope.analysis.compare.result import Comparison, thief_phrase
from stallscope.common import units
from stallscope.common.text import listed
from stallscope.render.page import Column, Page, Row, service_column, span
from stallscope.schemas.services import service_of

_PROPERTIES = {"kernel": "Kernel", "cpus": "CPUs", "machine": "Architecture"}


def show(page: Page, result: Comparison) -> None:
    page.header()
    if baseline := result.range["baseline"]:
        page.note(f"Baseline: {span(baseline)}")
    if result.parts and result.changes is not None:
        page.lines("changes", _change_lines(result))
        page.table("parts", "Its time, and its threads in that state on an average host", _PART_COLUMNS)
    page.lines("findings", finding_lines(result))
    page.table("groups", "Groups, each by its median host", _GROUP_COLUMNS)
    page.table("hosts", "Hosts, by the share of runnable time that was stolen", _host_columns(result))
    page.table("differences", "Thieves that take more than on the host's peers", _DIFFERENCE_COLUMNS)
    page.table("appeared", "Programs that appeared when it began", _APPEARED_COLUMNS)
    if lines := platform_lines(result):
        page.lines("platforms", lines)
    if result.series:
        page.table("series", "", _SERIES_COLUMNS)


def _change_lines(result: Comparison) -> list[str]:
    def when(row: Row) -> str:
        if not row["by"]:
            return ""
        after, by = units.clock(row["after"]), units.clock(row["by"])
        return f" That began between {after} and {by.removeprefix(after[:11])}."

    lines = [f"{row['summary']}.{when(row)}" for row in result.changes or ()]
    if more := result.left_out_of("changes"):
        lines.append(f"And {more:,} more; --top 0 shows all.")
    return lines or ["No thief or resource takes notably more or less of its time than in the baseline."]


def finding_lines(result: Comparison) -> list[str]:
    lines = [f"{row['summary']}.{_when(row, result)}" for row in result.findings]
    for row in result.groups:
        if row["outlier"] and (share := row["stolen_share"]):
            lines.append(
                f"The group {row['group'] or 'with no label'} as a whole loses {units.percent(share)}."
            )
    if more := result.left_out_of("findings"):
        lines.append(f"And {more:,} more; --top 0 shows all.")
    if lines:
        return lines
    if all(row["usual_share"] is None for row in result.hosts):
        return ["No host could be compared."]
    return ["No host is worse than in the baseline." if result.range["baseline"] else "No host stands out."]


def _when(finding: Row, result: Comparison) -> str:
    def clock(time: str) -> str:
        covered = result.range
        return units.clock(time)[11 if covered["since"][:10] == covered["until"][:10] else 0 :]

    began, ended = finding["began"], finding["ended"]
    if not began:
        return f" It ended at {clock(ended)}." if ended else ""
    new = [row["name"] for row in result.appeared if (row["host"], row["time"]) == (finding["host"], began)]
    cause = f", when {listed(new)} appeared" if new else ""
    end = f"{',' if new else ''} and ended at {clock(ended)}" if ended else ""
    return f" It began at {clock(began)}{cause}{end}."


def platform_lines(result: Comparison) -> list[str]:
    hosts = defaultdict(list)
    for row in result.platforms:
        hosts[row["property"], row["value"], row["usual"]].append(row["host"])
    where = "in the baseline" if result.range["baseline"] else "elsewhere"
    lines = [
        f"{_PROPERTIES[name]}: {value} on {listed(names)}; {usual} {where}."
        for (name, value, usual), names in hosts.items()
    ]
    more = result.left_out_of("platforms")
    return [*lines, f"And {more:,} more such differences; --top 0 shows all."] if more else lines


def mark(row: Row) -> str:
    if row["status"] != "ok":
        return f"({row['status']})"
    return ",".join("OUTLIER" if flag == "stolen" else flag for flag in row["flags"])


def top_thief(row: Row) -> str | None:
    relation, name = row["top_thief_relation"], row["top_thief"]
    if relation in ("own", "quota"):
        return f"{name} ({relation})"
    return f"({name})" if relation in ("wakeup", "other", "unknown") else name


def _noticeable(field: str) -> Column:
    """A column that shows only if it reaches 0.1% on some host."""
    heading = field.removesuffix("_share").upper()
    return Column(heading, lambda row: row[field] and round(row[field], 3), units.percent, hide_empty=True)


def _host_columns(result: Comparison) -> list[Column]:
    return [
        Column("HOST", "host"),
        Column("GROUP", "group", hide_empty=True),
        Column("STOLEN", "stolen_share", units.percent),
        *([Column("BEFORE", "usual_share", units.percent)] if result.range["baseline"] else []),
        _noticeable("own_share"),
        _noticeable("quota_share"),
        Column("IRQ", "irq_share", units.percent),
        _noticeable("steal_share"),
        _noticeable("blocked_share"),
        Column("P50", "wait_p50_ns", units.duration, spare=True),
        Column("P99", "wait_p99_ns", units.duration),
        Column("MIGR", "migrations", units.count, spare=True),
        Column("TOP THIEF", top_thief),
        Column("", mark, hide_empty=True, wrap=True),
    ]


def _cpus(used: float) -> str:
    return f"{used:.2f}"


_PART_COLUMNS = [
    Column("PART", "part"),
    Column("SHARE", "share", units.percent),
    Column("BEFORE", "baseline_share", units.percent),
    Column("THREADS", "threads", _cpus),
    Column("BEFORE", "baseline_threads", _cpus),
]
_GROUP_COLUMNS = [
    Column("GROUP", "group"),
    Column("HOSTS", "hosts", units.count),
    Column("OUTLIERS", "outliers", units.count),
    Column("STOLEN", "stolen_share", units.percent),
    Column("", lambda row: "OUTLIER" if row["outlier"] else "", hide_empty=True),
]
_DIFFERENCE_COLUMNS = [
    Column("HOST", "host"),
    Column("HERE", "share", units.percent),
    Column("USUAL", "usual_share", units.percent),
    Column("HIGHEST", "highest_share", units.percent),
    Column("RELATION", "relation"),
    Column("THIEF", lambda row: row["name"] if row["kind"] == "task" else thief_phrase(row)),
    service_column(),
]
_APPEARED_COLUMNS = [
    Column("HOST", "host"),
    Column("TIME", lambda row: units.clock(row["time"])),
    Column("CPUS", "cpus", _cpus),
    Column("BEFORE", "earlier_cpus", _cpus),
    Column("PID", "pid", str),
    Column("NAME", "name"),
    Column("CGROUP", lambda row: row["unit_name"] and service_of(row["unit_name"]), hide_empty=True),
]
_SERIES_COLUMNS = [
    Column("HOST", "host"),
    Column("TIME", lambda row: units.clock(row["time"])),
    Column("STOLEN", "stolen_share", units.percent),
    Column("RUNNABLE", "runnable_ns", units.duration),
]
