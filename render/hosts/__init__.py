"""The `hosts` report as tables."""

from collections import defaultdict

from stallscope.analysis.hosts.result import Host, Hosts
from stallscope.common import units
from stallscope.common.text import listed
from stallscope.render.page import Column, Page, Renderer, Row


def show(page: Page, result: Hosts) -> None:
    page.header()
    host = Column("HOST", "host")
    columns = [
        host,
        Column("STATUS", "status"),
        Column("LAST SEEN", "last_seen", units.clock),
        Column("KERNEL", "kernel"),
        Column("CPUS", "cpus", str, spare=True),
        Column("OBSERVED", "observed_ns", units.duration),
        Column("LOST", "lost_events", units.count),
        Column("BATCHES LOST", "lost_batches", units.count, hide_empty=True),
        Column("LAG", "lag_ns", units.duration, hide_empty=True),
        Column("SKEW", "skew_ns", units.duration, hide_empty=True),
    ]
    page.table("hosts", "", columns)
    page.rows("hosts", "Probes", _probes(result.hosts), _PROBE_COLUMNS)
    page.rows("hosts", "Labels", _labels(result.hosts), [Column("LABEL", "label"), _HOSTS])
    lost = [Column("PROBE", "probe"), Column("LOSS", "name"), Column("COUNT", "count", units.count)]
    page.table("losses", "Losses", [host, *lost, Column("MEANING", "meaning", wrap=True)])
    edges = [Column("FROM", "since", units.clock), Column("TO", "until", units.clock)]
    page.table("gaps", "Gaps", [host, *edges, Column("LENGTH", "duration_ns", units.duration)])


_HOSTS = Column("HOSTS", lambda row: listed(row["hosts"]), wrap=True)
_PROBE_COLUMNS = [
    Column("PROBE", "probe"),
    Column("STATE", "state"),
    _HOSTS,
    Column("REASON", "reason", hide_empty=True, wrap=True),
]


def _probes(hosts: list[Host]) -> list[Row]:
    """A fleet is mostly alike, so hosts in the same state share a row."""
    alike = defaultdict(list)
    for host in hosts:
        for name, probe in host["probes"].items():
            alike[name, probe["state"], probe["reason"]].append(host["host"])
    return [
        {"probe": name, "state": state, "reason": reason, "hosts": names}
        for (name, state, reason), names in sorted(alike.items())
    ]


def _labels(hosts: list[Host]) -> list[Row]:
    alike = defaultdict(list)
    for host in hosts:
        for name, value in host["labels"].items():
            alike[f"{name}={value}"].append(host["host"])
    return [{"label": label, "hosts": names} for label, names in sorted(alike.items())]


RENDERER = Renderer({"table": show})
