"""Which hosts still report, and the incidents of those that have stopped without saying so."""

import time
from dataclasses import replace

from stallscope.analysis.hosts.status import SQL as HOSTS_SQL
from stallscope.analysis.hosts.status import allowed_quiet_ns, status_at
from stallscope.analysis.incidents.causes import Cause, Found, Story
from stallscope.analysis.incidents.result import HostState, Spell, Victim
from stallscope.analysis.shared.coverage import absent_hosts, latest_health
from stallscope.analysis.shared.queries import TRUE
from stallscope.analysis.shared.result import Question, Row
from stallscope.analysis.shared.scope import LONGEST_WINDOW, Scope
from stallscope.common import times
from stallscope.common.text import listed
from stallscope.common.units import duration

RETIRED_AFTER = 7 * times.DAY
TOGETHER_FROM = 5  # hosts that fall silent within a minute have one cause
_RECENT = 5 * times.MINUTE


def find(scope: Scope) -> tuple[list[Found], dict[str, HostState]]:
    now = min(time.time_ns(), scope.selection.until or times.LATEST)
    health = _last_health(scope, min(now, scope.end))
    clocks = _clocks(scope, health, now)
    states = {
        host: HostState(
            status_at(row, clocks[host]),
            row["seen"],
            dict(zip(row["labels.name"], row["labels.value"], strict=True)),
        )
        for host, row in health.items()
    }
    quiet = {host: clocks[host] - row["seen"] for host, row in health.items()}
    silent = [
        host for host, state in states.items() if state.status == "silent" and quiet[host] < RETIRED_AFTER
    ]
    # Hosts that stop together may have shipped one window more or less.
    fading = [h for h, row in health.items() if _is_running(row) and 3 * quiet[h] > 2 * allowed_quiet_ns(row)]
    together = [
        host
        for host in silent
        if sum(abs(quiet[other] - quiet[host]) <= times.MINUTE for other in fading) >= TOGETHER_FROM
    ]
    return [_found(scope, host, health[host]["seen"], quiet[host], together) for host in silent], states


def _is_running(health: Row) -> bool:
    return health["source"] == "live" and not health["last"]


def _last_health(scope: Scope, end: int) -> dict[str, Row]:
    since = max(0, end - _RECENT)
    recent = replace(scope.of_rows(), since=since, true_since=since, own_since={})
    recent = replace(recent, start=max(0, since - LONGEST_WINDOW))
    present = latest_health(recent)
    earlier = replace(recent, start=since, host_names=tuple(present))
    return absent_hosts(earlier, min(scope.start, end - RETIRED_AFTER)) | present


def _clocks(scope: Scope, health: dict[str, Row], now: int) -> dict[str, int]:
    """By when each should have reported, on its own clock. Files that were imported promise no more data."""
    skews = {clock.host: clock.skew for clock in scope.clocks}
    clocks = {host: now + skews.get(host, 0) for host in health}
    late = [
        host
        for host, row in health.items()
        if _is_running(row) and 2 * (clocks[host] - row["seen"]) > allowed_quiet_ns(row)
    ]
    if late:
        seen = [health[host]["seen"] for host in late]
        around = replace(scope.of_rows(), start=min(seen) - LONGEST_WINDOW, end=max(seen)).on_hosts(late)
        rows = around.binding(labelled_run=TRUE).query(HOSTS_SQL.deliveries)
        clocks |= {host: min(now, scope.end_for(host)) for host in late}
        clocks |= {row["host"]: now + row["skew_ns"] for row in rows}
    return clocks


def _found(scope: Scope, host: str, seen: int, quiet_ns: int, together: list[str]) -> Found:
    spell, hosts = Spell(seen, seen + quiet_ns, quiet_ns), {} if host in together else {"host": host}
    question = Question.of("hosts", **hosts)
    victim = Victim(host, None, [spell], seen, 0, quiet_ns, 0, quiet_ns, goes_on=True, question=question)
    when = f"at {scope.clock(seen)}, {duration(quiet_ns)} ago"
    if host not in together:
        story = Story(f"{host} stopped reporting {when}, with no clean stop", host, "silent")
        return Found(Cause("silent", host), victim, quiet_ns, story)
    text = f"{listed(together)} stopped reporting together {when}: see the broker and the aggregator"
    return Found(Cause("silent together", ""), victim, quiet_ns, Story(text, listed(together), "silent"))
