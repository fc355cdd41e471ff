"""What was not recorded, if that could change the answer."""

import shlex
from collections.abc import Iterator

from stallscope.analysis.shared.coverage import Coverage, latest_health
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import blame
from stallscope.analysis.why.culprits import Evidence
from stallscope.analysis.why.sampling import SAMPLE
from stallscope.common.text import listed
from stallscope.common.units import percent
from stallscope.schemas.tables.health import ProbeStatus
from stallscope.schemas.waits import DISK_REASONS, NAPS, OF_ELAPSED


def hosts_with(hosts: dict[str, Coverage], probe: str) -> list[str]:
    """Those on which it was active throughout."""
    return [
        name
        for name, host in hosts.items()
        if all(states.get(probe, ProbeStatus()).active for states in host.probe_sets)
    ]


def warnings(scope: Scope, hosts: dict[str, Coverage], found: list[Evidence]) -> list[str]:
    sleeping = [each for each in found if _is_much(each, "sleep")]
    probes = ["sched", "irq"]
    if any(evidence.split.total("blocked") for evidence in found):
        probes += ["stacks", "workqueues"]
    wanted = {"waits": _hosts_of(sleeping) if scope.selection.filters_threads else set(hosts)}
    wanted["requests"] = wanted["waits"] & set(hosts_with(hosts, "waits"))
    wanted["disk"] = _hosts_of([each for each in found if _is_much(each, "blocked")])
    probes += [probe for probe, on in wanted.items() if on and len(hosts_with(hosts, probe)) == len(hosts)]
    lines = loss_warnings(scope, probes, hosts=hosts)
    # Lost detail batches show as detail that is missing.
    lines += _missing_detail(scope, {host: part for e in sleeping for host, part in e.blind_hosts().items()})
    unknown = {
        "waits": "What sleeps waited on was",
        "requests": "Requests were",
        "disk": "Who used the disks was",
    }
    for probe, what in unknown.items():
        if lacking := sorted(wanted[probe] - set(hosts_with(hosts, probe))):
            lines.append(f"{what} not recorded on {listed(lacking)}: that takes a collector's {probe} probe")
    if any(evidence.followed.sampled for evidence in found):
        lines.append(f"Time lost through wakers is estimated from a sample of {SAMPLE} sleeps and blocks")
    if any(evidence.followed.cut_short for evidence in found):
        lines.append("Some wake-up chains were too deep or too busy to follow to their end")
    return lines


def _hosts_of(found: list[Evidence]) -> set[str]:
    return {host for evidence in found for host in evidence.detail}


def _is_much(evidence: Evidence, kind: str) -> bool:
    def counts(cause: blame.Blame) -> bool:
        return cause.kind == kind and (
            cause.name not in NAPS if kind == "sleep" else cause.name in DISK_REASONS
        )

    return (
        sum(ns for cause, ns in evidence.split.ns.items() if counts(cause)) > OF_ELAPSED * evidence.elapsed_ns
    )


def _missing_detail(scope: Scope, shares: dict[str, float]) -> Iterator[str]:
    if not (lacking := sorted(shares)):
        return
    host = lacking[0]
    have = (
        f"Detail covers only {percent(shares[host])} of the range" if shares[host] else "There is no detail"
    )
    health = latest_health(scope.on_hosts([host])).get(host, {})
    fix = (
        "Its collector keeps none: run it with `--detail triggered`, then use"
        if health.get("detail") == "off"
        else "While it stalls, or just after, run"
    )
    yield (
        f"{have} for {listed(lacking)}, and wake-ups can be followed only in detail. {fix} "
        f"`stallscope capture --nats URL --host {shlex.quote(host)} --last 30s --next 10s`"
    )
