"""Which hosts report, and how well. docs/hosts.md defines every field."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from stallscope.analysis.shared.coverage import Coverage, absent_hosts, coverage, latest_health
from stallscope.analysis.shared.losses import time_warnings
from stallscope.analysis.shared.result import Report, Row
from stallscope.analysis.shared.scope import Scope, moment, resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.common import times
from stallscope.common.text import listed
from stallscope.schemas.columns import Tier
from stallscope.schemas.tables.health import LOSSES

if TYPE_CHECKING:
    from stallscope.store import Store

TABLES = ("hosts", "losses", "gaps")

_SILENT_AFTER_WINDOWS = 3
_SILENT_AFTER_AT_LEAST = 30 * times.SECOND


def hosts(store: Store, selection: Selection) -> Report:
    scope = resolve(store, selection)
    covered = coverage(scope)
    deliveries = _deliveries(scope)
    latest = latest_health(scope, scope.overlaps()) | absent_hosts(scope)
    rows = [
        _host_row(scope, name, health, covered.get(name), deliveries.get(name, {}))
        for name, health in latest.items()
    ]
    rows.sort(key=lambda row: (row["status"] != "silent", not row["lost_batches"], row["host"]))
    losses: list[Row] = [
        {"host": name, "probe": probe, "name": how, "count": count, "meaning": LOSSES.get(how, "")}
        for name, host in covered.items()
        for (probe, how), count in host.losses.items()
    ]
    gaps: list[Row] = [
        {"host": name, "since": scope.iso(start), "until": scope.iso(end), "duration_ns": end - start}
        for name, host in covered.items()
        for start, end in host.gaps
    ]
    tables = {
        "hosts": rows,
        "losses": sorted(losses, key=lambda row: -row["count"]),
        "gaps": sorted(gaps, key=lambda row: -row["duration_ns"]),
    }
    shown = {name: table[: selection.top or None] for name, table in tables.items()}
    return {
        "range": scope.range(),
        **shown,
        "omitted": {name: len(tables[name]) - len(shown[name]) for name in tables},
        "warnings": _warnings(rows) + time_warnings(scope, covered),
    }


def _deliveries(scope: Scope) -> dict[str, Row]:
    """The timing of each host's last summary that came through a broker."""
    rows = scope.query(
        f"""WITH toUnixTimestamp64Nano(sent) AS departed, toUnixTimestamp64Nano(received) AS arrived
            SELECT host, argMax(departed - toUnixTimestamp64Nano(`end`), {scope.true_start}) AS lag_ns,
                argMax(departed - arrived, {scope.true_start}) AS skew_ns
            FROM batches WHERE {scope.hosts} AND tier = 'summary' AND sent IS NOT NULL
                AND time >= {moment("start")} AND time < {moment("end")}
            GROUP BY host"""
    )
    return {row["host"]: row for row in rows}


def _host_row(scope: Scope, name: str, health: Row, covered: Coverage | None, delivery: Row) -> Row:
    states = zip(health["probes.name"], health["probes.state"], health["probes.reason"], strict=True)
    return {
        "host": name,
        "status": _status(scope, health, delivery.get("skew_ns", 0)),
        "last_seen": scope.iso(health["seen"]),
        **{key: health[key] for key in ("kernel", "machine", "cpus", "version", "source", "detail")},
        "labels": dict(zip(health["labels.name"], health["labels.value"], strict=True)),
        "probes": {probe: {"state": state, "reason": reason} for probe, state, reason in states},
        "observed_ns": covered.observed_ns if covered else 0,
        "lost_events": covered.lost_events if covered else None,
        "lost_batches": sum(map(covered.lost_batches, Tier)) if covered else None,
        "lag_ns": delivery.get("lag_ns"),
        "skew_ns": delivery.get("skew_ns"),
    }


def _status(scope: Scope, health: Row, skew_ns: int) -> str:
    if health["source"] != "live":
        return "imported"
    if health["last"]:
        return "stopped"
    quiet = min(scope.selection.until or times.LATEST, time.time_ns() + skew_ns) - health["seen"]
    allowed = max(_SILENT_AFTER_WINDOWS * health["window_ns"], _SILENT_AFTER_AT_LEAST)
    return "silent" if quiet > allowed else "live"


def _warnings(rows: list[Row]) -> list[str]:
    troubles = {
        "Silent, with no clean stop: {}. Check the collector, the broker and the aggregator": [
            row["host"] for row in rows if row["status"] == "silent"
        ],
        "Batches from {} are missing. `stallscope rejected list` has any that the aggregator set aside": [
            row["host"] for row in rows if row["lost_batches"]
        ],
    }
    return [text.format(listed(names)) for text, names in troubles.items() if names]
