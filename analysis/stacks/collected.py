"""Whether the hosts collected the stacks that were asked for, and which option would."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from stallscope.analysis.shared.coverage import coverage
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.stacks.request import StacksRequest, rules_for
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import listed
from stallscope.schemas.columns import Tier
from stallscope.schemas.stack_rules import STATES, Rules
from stallscope.schemas.tables.health import ProbeStatus


def collection_warnings(scope: Scope, request: StacksRequest, found: bool, tier: Tier) -> list[str]:
    """Raises if nothing was `found` and none of it was collected, so that is never shown as `no stacks`."""
    settings: defaultdict[str, dict[str, None]] = defaultdict(dict)  # the hosts that had each
    refusals = []
    for name, host in coverage(scope).items():
        for probes in host.probe_sets:
            status = probes.get("stacks", ProbeStatus())
            if status.active:
                settings[status.settings][name] = None
            elif status.state == "unavailable":
                refusals.append(status.reason)
    if not settings and not found:
        raise StallscopeError(
            f"No stacks were collected on {listed(scope.host_names)} in this range",
            listed(refusals, 1)
            or "Trace with `record` or `collect`, with stacks in --probes; imports have none",
        )
    asked = [
        (syscall, state)
        for syscall in request.syscall or ([""] if request.state else [])
        for state in request.state or STATES
    ]
    gaps: list[tuple[str, str]] = []
    uncovered = 0
    for text, hosts in settings.items():
        with suppress(UsageError):  # a newer collector's rules
            rules = Rules.parse(text)
            if missing := [pair for pair in asked if not rules.covers(*pair)]:
                uncovered += len(missing) == len(asked)
                gaps.append(_gap(request, rules, missing, listed(hosts)))
            elif _lacks_completion_waits(request, rules):
                cause = f"Waits for completions in io_uring_enter took no stack on {listed(hosts)}"
                gaps.append((cause, _option(rules, "io_uring_enter")))
    if gaps and uncovered == len(settings) and not found:
        raise StallscopeError(*gaps[0])
    return [*(f"{cause}. {fix}" for cause, fix in gaps), *loss_warnings(scope, ("stacks", "sched"), tier)]


def user_warnings(scope: Scope, request: StacksRequest, rows: Sequence[tuple[int, str]]) -> list[str]:
    """`rows` are the count and the user frames of each stack that is shown."""
    if not request.user or all(frames for _, frames in rows):
        return []
    causes: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for name, host in coverage(scope).items():
        for probes in host.probe_sets:
            kernel, user = (probes.get(probe, ProbeStatus()) for probe in ("stacks", "user_stacks"))
            if kernel.active and not user.active:
                causes["No user stacks were taken", user.reason or "Upgrade the collector"][name] = None
            elif kernel.active and "user" not in kernel.settings.split(","):
                fix = "For all, add the rule user to the collector's --stacks, or use --live"
                causes["Only blocks as long as a stall have user stacks", fix][name] = None
    if causes:
        return [f"{cause} on {listed(hosts)}. {fix}" for (cause, fix), hosts in causes.items()]
    bare, whole = sum(count for count, frames in rows if not frames), sum(count for count, _ in rows)
    return [
        f"{bare:,} of these {whole:,} switches have no user stack: they are of the kernel's threads, "
        "outside --inspect, or past the budget for user stacks"
    ] * bool(bare)


def _lacks_completion_waits(request: StacksRequest, rules: Rules) -> bool:
    collected = "sleep" in rules.states or ("io_uring_enter", "sleep") in rules.calls
    return "io_uring_enter" in request.syscall and "sleep" in request.state and not collected


def _gap(request: StacksRequest, rules: Rules, missing: list[tuple[str, str]], hosts: str) -> tuple[str, str]:
    syscalls = [syscall for syscall in dict.fromkeys(syscall for syscall, _ in missing) if syscall]
    states = " and ".join(dict.fromkeys(state for _, state in missing))
    where = f" in {listed(syscalls)}" if syscalls else " in general"
    cause = f"Stacks of the state {states}{where} were not collected on {hosts}"
    return cause, _option(rules, rules_for(syscalls, request.state))


def _option(rules: Rules, more: str) -> str:
    default = Rules.parse("default")
    wider = Rules.parse(f"{rules},{more}")
    return f"Give the collector --stacks {f'default,{more}' if rules == default else wider}"
