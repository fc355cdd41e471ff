import time

from stallscope.analysis.hosts.result import Gap, Host, Hosts, Loss, Probe
from stallscope.analysis.hosts.status import SQL, status_at
from stallscope.analysis.shared.coverage import Coverage, absent_hosts, coverage, latest_health
from stallscope.analysis.shared.losses import time_warnings
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.result import THREAD_FILTERS, Row, Top, shaped
from stallscope.analysis.shared.scope import Queryable, Scope, resolve
from stallscope.analysis.shared.sources import Needs
from stallscope.common import times
from stallscope.common.text import listed
from stallscope.schemas.columns import Tier
from stallscope.schemas.tables.health import LOSSES


def hosts(store: Queryable, request: Request) -> Hosts:
    scope = resolve(store, request.selection, Needs(threads=False))
    covered, top = coverage(scope), Top(request.selection.top)
    deliveries = {row["host"]: row for row in scope.query(SQL.deliveries)}
    rows = [
        _host(scope, name, health, covered.get(name), deliveries.get(name, {}))
        for name, health in (latest_health(scope) | absent_hosts(scope)).items()
    ]
    rows.sort(key=lambda row: (row["status"] != "silent", not row["lost_batches"], row["host"]))
    losses = (
        Loss(host=name, probe=probe, name=how, count=count, meaning=LOSSES.get(how, ""))
        for name, host in covered.items()
        for (probe, how), count in host.losses.items()
    )
    gaps = (
        Gap(host=name, since=scope.iso(start), until=scope.iso(end), duration_ns=end - start)
        for name, host in covered.items()
        for start, end in host.gaps
    )
    return Hosts(
        top.of("hosts", rows),
        top.of("losses", sorted(losses, key=lambda row: -row["count"])),
        top.of("gaps", sorted(gaps, key=lambda row: -row["duration_ns"])),
        range=scope.range(),
        omitted=top.omitted,
        warnings=_warnings(rows) + time_warnings(scope, covered),
    )


def _host(scope: Scope, name: str, health: Row, covered: Coverage | None, delivery: Row) -> Host:
    states = zip(health["probes.name"], health["probes.state"], health["probes.reason"], strict=True)
    now = time.time_ns() + delivery.get("skew_ns", 0)
    return shaped(
        Host,
        health,
        host=name,
        status=status_at(health, min(scope.selection.until or times.LATEST, now)),
        last_seen=scope.iso(health["seen"]),
        labels=dict(zip(health["labels.name"], health["labels.value"], strict=True)),
        probes={probe: Probe(state=state, reason=reason) for probe, state, reason in states},
        observed_ns=covered.observed_ns if covered else 0,
        lost_events=covered.lost_events if covered else None,
        lost_batches=sum(map(covered.lost_batches, Tier)) if covered else None,
        lag_ns=delivery.get("lag_ns"),
        skew_ns=delivery.get("skew_ns"),
    )


def _warnings(rows: list[Host]) -> list[str]:
    affected = {
        "Silent, with no clean stop: {}. Check the collector, the broker and the aggregator": [
            row["host"] for row in rows if row["status"] == "silent"
        ],
        "Batches from {} are missing. `stallscope rejected list` has any that the aggregator set aside": [
            row["host"] for row in rows if row["lost_batches"]
        ],
    }
    return [text.format(listed(names)) for text, names in affected.items() if names]


REPORT = Report(Request, hosts, Hosts.table_names(), without=(*THREAD_FILTERS, "source"), top=0)
