"""Which report explains a row of another. It goes by the row's fields, which mean the same in all."""

from datetime import datetime, timedelta
from urllib.parse import urlencode

from stallscope.analysis.shared.result import THREAD_FILTERS, Question, Range
from stallscope.render.document import OVERVIEW
from stallscope.render.page import Row

_OF_HOSTS = ("host", "label", "tz")
_SPANS = (("start", "end"), ("since", "until"))


def address(question: Question) -> str:
    """Relative, so that a proxy may put the pages under any path."""
    query = urlencode([(name, value or "true") for name, value in question.options], safe=":/*")
    return ("./" if question.report == OVERVIEW else question.report) + f"?{query}" * bool(query)


def span(since: str, until: str) -> str:
    """For --since, widened to whole seconds."""
    first, last = (datetime.fromisoformat(time[:19] + time[-6:]) for time in (since, until))
    last += timedelta(seconds=until[19] == "." or last <= first)
    return f"{first.isoformat()}..{last.isoformat()}"


def kept(asked: Question, report: str, names: tuple[str, ...] = _OF_HOSTS) -> Question:
    return Question(report, tuple(option for option in asked.options if option[0] in names))


class Links:
    def __init__(self, asked: Question, covered: Range | None) -> None:
        self._asked, self._host = asked, covered and covered["host"]
        self._span = covered and span(covered["since"], covered["until"])

    def of_host(self, row: Row) -> Question | None:
        if not isinstance(row.get("host"), str) or self._asked.report == "sql":
            return None
        return kept(self._asked, OVERVIEW).but(host=row["host"], by="service", since=self._span)

    def of_row(self, table: str, row: Row) -> Question | None:
        report, kind = self._asked.report, row.get("kind")
        if report == "sql":  # its fields are the user's
            return None
        there = kept(self._asked, "why").but(since=self._when(row))
        there = there.but(host=host) if (host := row.get("host") or self._host) else there
        theirs = Question("why", (*there.options, *kept(self._asked, "why", THREAD_FILTERS).options))
        if report == "captures":
            return there.but("timeline")
        if report == "rds":
            return self._of_rds(table, row, there)
        if report == "workqueues" and not row.get("pid"):
            return there.but("workqueues", stalls=True)
        if kind in ("irq", "softirq"):
            return there.but("irqs", per_cpu=True) if report != "irqs" else there.but("thieves")
        if kind == "blocked" or table == "reasons":
            return theirs.but("stacks", reason=row.get("reason") or row["name"])
        if kind == "throttled":
            return there.but(cgroup=row.get("cgroup") or row["name"])
        if table == "causes" and kind != "task":
            return theirs.but("thieves")
        for field in ("tid", "pid", "comm"):
            if row.get(field):
                return there.but(**{field: row[field]})
        if kind == "task" or table == "appeared":
            return there.but(comm=row["name"])
        if row.get("cgroup"):
            return there.but(cgroup=row["cgroup"])
        if report == "hosts":
            return self.of_host(row)
        return theirs.but("thieves") if row.get("host") else None

    def _of_rds(self, table: str, row: Row, there: Question) -> Question | None:
        if table == "scheduler":
            return there.but("thieves")
        if table == "handlers":
            return there.but("irqs", per_cpu=True)
        if table in ("senders", "receivers"):
            return there.but(pid=row["pid"]) if row["pid"] else None
        lane = {name: row[name] for name in ("local", "peer", "tos") if row.get(name) is not None}
        if table in ("evidence", "series") or self._asked.values("peer"):
            return there.but("rds", **lane, stalls=True if table != "evidence" else None)
        return there.but("rds", **lane) if lane or row.get("host") else None

    def _when(self, row: Row) -> str | None:
        for first, last in _SPANS:
            if row.get(first) and row.get(last):
                return span(row[first], row[last])
        if row.get("time") and (ns := row.get("duration_ns") or row.get("off_cpu_ns")):
            end = datetime.fromisoformat(row["time"]) + timedelta(microseconds=ns // 1000)
            return span(row["time"], end.isoformat())
        return self._span


def within(asked: Question, covered: Range) -> Question:
    """`why` with the same filters, over the range that was covered."""
    return kept(asked, "why", _OF_HOSTS + THREAD_FILTERS).but(since=span(covered["since"], covered["until"]))
