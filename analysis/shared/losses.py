"""The warnings that tell a report's reader what its figures are missing."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from stallscope.analysis.shared.clocks import skew_warnings
from stallscope.analysis.shared.coverage import (
    SPOOL_LOSSES,
    Coverage,
    absent_hosts,
    coverage,
    overlapping_hosts,
)
from stallscope.analysis.shared.queries import flag
from stallscope.analysis.shared.scope import SQL, Scope
from stallscope.common import times
from stallscope.common.text import counted, listed
from stallscope.common.units import duration
from stallscope.schemas.columns import Tier
from stallscope.schemas.tables.health import LOSSES, ProbeStatus

# A host that has been gone for longer is taken to be retired, unless --host names it.
_MISSED_FOR = times.DAY
# Some kernels lose a few events in these ways on every recording.
_STRAY = ("unreported", "late", "recursion")
_NOTABLE_SHARE = 0.01
# So long a stall could be the answer, however long the range.
_NOTABLE_NS = times.SECOND

_Losses = dict[tuple[str, str], Counter[str]]  # by probe and name, each host's count


def loss_warnings(
    scope: Scope, probes: Collection[str], tier: Tier = Tier.SUMMARY, hosts: dict[str, Coverage] | None = None
) -> list[str]:
    """One line for each kind of loss that could change what these probes stored in this tier, on any host.

    `hosts` is the scope's coverage, if the caller has read it already.
    """
    hosts = hosts or coverage(scope)
    absent = absent_hosts(scope, 0 if scope.selection.hosts else scope.start - _MISSED_FOR)
    return [
        *_probe_states(hosts, probes),
        *_unrecorded(hosts, probes),
        *_lost_events(scope, hosts, probes),
        *_lost_batches(hosts, tier),
        *_unobserved(scope, hosts),
        *(
            [f"There is no data in this range from {listed(absent)}, which reported before it"]
            if absent
            else []
        ),
        *scope.expiry_warnings(),
        *time_warnings(scope, hosts),
    ]


def time_warnings(scope: Scope, hosts: dict[str, Coverage]) -> list[str]:
    """What puts the range or its times in doubt."""
    hidden, shown = overlapping_hosts(scope)
    overlaps = {
        "Two runs overlap under the name {}, and only the earlier counts for that time. "
        "Give each collector its own --host": hidden,
        "Some times were recorded twice on {}, and both count. Its clock was set back, or two machines "
        "share that name": shown,
    }
    return [
        *scope.selection.warnings,
        *skew_warnings(scope.wrong_clocks, {name: host.skew_ns for name, host in hosts.items()}),
        *(text.format(listed(names)) for text, names in overlaps.items() if names),
    ]


def _probe_states(hosts: dict[str, Coverage], probes: Collection[str]) -> Iterator[str]:
    inactive: defaultdict[tuple[str, str, bool], dict[str, str]] = defaultdict(dict)
    for name, host in hosts.items():
        for probe in probes:
            states = [states.get(probe, ProbeStatus()) for states in host.probe_sets]
            partly = any(each.active for each in states)
            for state, reason in states:
                if state != "active":
                    inactive[probe, state, partly][name] = reason
    for (probe, state, partly), reasons in inactive.items():
        when = " for part of the range" if partly else ""
        why = listed(dict.fromkeys(filter(None, reasons.values())), 1)
        because = f" ({why})" if why else ""
        yield f"The {probe} probe was {state} on {listed(reasons)}{when}{because}, so its figures are missing"


def _unrecorded(hosts: dict[str, Coverage], probes: Collection[str]) -> Iterator[str]:
    lacking: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for name, host in hosts.items():
        for status in (states[probe] for states in host.probe_sets for probe in probes if probe in states):
            if status.lacks_events:
                lacking[status.reason][name] = None
    for reason, names in lacking.items():
        yield f"On {listed(names)}, {reason}"


def _lost_events(scope: Scope, hosts: dict[str, Coverage], probes: Collection[str]) -> Iterator[str]:
    lost: _Losses = defaultdict(Counter)
    for name, host in hosts.items():
        for (probe, how), count in host.losses.items():
            if (probe in probes or probe == "collector") and how not in SPOOL_LOSSES:
                lost[probe, how][name] += count
    for (probe, how), counts in sorted(_notable(scope, lost).items()):
        meaning = LOSSES.get(how, "events lost")
        if counts.total() == 1:
            meaning = re.sub(r"s\b", "", meaning, count=1)
        yield f"On {_worst_first(counts)}: {counts.total():,} {meaning} ({probe}, {how})"


def _notable(scope: Scope, lost: _Losses) -> _Losses:
    """Without the stray losses of hosts where they are too few to matter, and left little time unknown."""
    stray = {(probe, how): counts for (probe, how), counts in lost.items() if how in _STRAY}
    of_sched = {host for (probe, _), counts in stray.items() if probe == "sched" for host in counts}
    in_doubt = _with_unknown_time(scope, of_sched)
    # Each of these leaves its time unknown, so their number adds nothing.
    by_count = {key: counts for key, counts in stray.items() if key != ("sched", "unreported")}
    seen = _events_seen(scope, by_count)

    def matters(probe: str, how: str, host: str, count: int) -> bool:
        if how not in _STRAY or (probe == "sched" and host in in_doubt):
            return True
        return (probe, how) in by_count and count >= seen.get((host, probe), 0) * _NOTABLE_SHARE

    kept = {
        key: Counter({host: count for host, count in counts.items() if matters(*key, host, count)})
        for key, counts in lost.items()
    }
    return {key: counts for key, counts in kept.items() if counts}


def _with_unknown_time(scope: Scope, hosts: Collection[str]) -> set[str]:
    found: set[str] = set()
    whole_hosts = [SQL.unknown_of_cpus, SQL.unknown_of_threads]  # the cheaper first
    for sql in [SQL.unknown_of_selected] if scope.selection.filters_threads else whole_hosts:
        if left := sorted(set(hosts) - found):
            rows = scope.on_hosts(left).query(sql, share=_NOTABLE_SHARE, long_ns=_NOTABLE_NS)
            found |= {row["host"] for row in rows}
    return found


def _events_seen(scope: Scope, lost: _Losses) -> dict[tuple[str, str], int]:
    """By host and probe. A probe that is not counted here has every loss warned of."""
    if not lost:
        return {}
    probes, hosts = {probe for probe, _ in lost}, {host for counts in lost.values() for host in counts}
    rows = scope.on_hosts(sorted(hosts)).query(
        SQL.event_counts, of_irqs=flag("irq" in probes), of_work=flag("workqueues" in probes)
    )
    return {(row["host"], row["probe"]): row["seen"] for row in rows}


def _lost_batches(hosts: dict[str, Coverage], tier: Tier) -> Iterator[str]:
    if counts := +Counter({name: host.lost_batches(tier) for name, host in hosts.items()}):
        batches = counted(counts.total(), f"{tier.value} batch", f"{tier.value} batches")
        yield f"{batches} from {_worst_first(counts)} never reached the store, so totals may be off"


def _unobserved(scope: Scope, hosts: dict[str, Coverage]) -> Iterator[str]:
    missing = Counter({name: sum(end - start for start, end in host.gaps) for name, host in hosts.items()})
    wrong = {clock.host for clock in scope.wrong_clocks}
    right = {name: host for name, host in hosts.items() if name not in wrong}
    since, until = max(scope.start, scope.since), scope.until
    if wrong and right:
        since = max(since, scope.true_since, min(host.first for host in right.values()))
        until = min(until, max(host.last for host in right.values()))
    for name, host in right.items():
        # Hosts ship their last window at slightly different times, and may differ in its length.
        edges = (host.first - since, until - host.last)
        missing[name] += sum(edge for edge in edges if edge > host.window_ns)
    if missing := +missing:
        parts = [f"{name} for {duration(ns)}" for name, ns in missing.most_common()]
        yield f"Not observed for part of the range: {listed(parts)}. That time is in no figure"


def _worst_first(counts: Counter[str]) -> str:
    return listed(name for name, _ in counts.most_common())
