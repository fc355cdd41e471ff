"""Whether the hosts collected the stacks that were asked for, and which option would."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress

from stallscope.analysis.shared.coverage import coverage
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.stacks.question import Question
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import listed
from stallscope.schemas.columns import Tier
from stallscope.schemas.stack_rules import STATES, Rules


def collection_warnings(scope: Scope, question: Question, found: bool, tier: Tier) -> list[str]:
    """Raises if nothing was `found` and none of it was collected, so that is never shown as `no stacks`."""
    settings: defaultdict[str, dict[str, None]] = defaultdict(dict)  # the hosts that had each
    refusals = []
    for name, host in coverage(scope).items():
        for probes in host.probe_sets:
            state, reason = probes.get("stacks", ("", ""))
            if state == "active":
                settings[reason.partition(";")[0]][name] = None
            elif state == "unavailable":
                refusals.append(reason)
    if not settings and not found:
        raise StallscopeError(
            f"No stacks were collected on {listed(scope.host_names)} in this range",
            listed(refusals, 1)
            or "Trace with `record` or `collect`, with stacks in --probes; imports have none",
        )
    asked = [
        (syscall, state)
        for syscall in question.syscalls or ([""] if question.states else [])
        for state in question.states or STATES
    ]
    gaps: list[tuple[str, str]] = []
    uncovered = 0
    for text, hosts in settings.items():
        with suppress(UsageError):  # a newer collector's rules
            rules = Rules.parse(text)
            if missing := [pair for pair in asked if not rules.covers(*pair)]:
                uncovered += len(missing) == len(asked)
                gaps.append(_gap(question, rules, missing, listed(hosts)))
            elif _lacks_completion_waits(question, rules):
                cause = f"Waits for completions in io_uring_enter took no stack on {listed(hosts)}"
                gaps.append((cause, _option(rules, "io_uring_enter")))
    if gaps and uncovered == len(settings) and not found:
        raise StallscopeError(*gaps[0])
    return [*(f"{cause}. {fix}" for cause, fix in gaps), *loss_warnings(scope, ("stacks", "sched"), tier)]


def _lacks_completion_waits(question: Question, rules: Rules) -> bool:
    collected = "sleep" in rules.states or ("io_uring_enter", "sleep") in rules.calls
    return "io_uring_enter" in question.syscalls and "sleep" in question.states and not collected


def _gap(question: Question, rules: Rules, missing: list[tuple[str, str]], hosts: str) -> tuple[str, str]:
    syscalls = [syscall for syscall in dict.fromkeys(syscall for syscall, _ in missing) if syscall]
    states = " and ".join(dict.fromkeys(state for _, state in missing))
    where = f" in {listed(syscalls)}" if syscalls else " in general"
    cause = f"Stacks of the state {states}{where} were not collected on {hosts}"
    return cause, _option(rules, Question(syscalls, question.states).rules())


def _option(rules: Rules, more: str) -> str:
    default = Rules.parse("default")
    wider = Rules.parse(f"{rules},{more}")
    return f"Give the collector --stacks {f'default,{more}' if rules == default else wider}"
