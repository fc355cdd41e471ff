"""The stacks probe: the kernel stack in which a thread left the CPU."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import cast

from stallscope.collector.analysis import Analysis
from stallscope.collector.kernel import Kernel
from stallscope.collector.privileged.spec import ProbeSpec, Program, Symbol
from stallscope.collector.probes import Probe, Session, source
from stallscope.collector.settings import Settings
from stallscope.collector.stacks import catalog
from stallscope.collector.stacks.rules import Rules
from stallscope.collector.stacks.summary import StackSummary

_URING_FIELDS = {
    "TASK_URING": ["task_struct.io_uring"],
    "URING_LAST_RING": ["io_uring_task.last"],
    "RING_LOCK_OWNER": ["io_ring_ctx.uring_lock.owner", "io_ring_ctx.uring_lock.rtmutex.owner"],
}
_REGISTERS = {"REGS_RESULT": ["pt_regs.ax", "pt_regs.regs"], "REGS_FIRST_ARGUMENT": ["pt_regs.orig_x0"]}


class KernelSymbols:
    def __init__(self, kernel: Kernel) -> None:
        self._call = kernel.call

    def issued(self) -> int:
        return int(self._call("symbols.issued"))

    def stacks(self, ids: list[int]) -> list[list[str]]:
        return cast("list[list[str]]", self._call("symbols.stacks", ids))

    def blocked(self, first_tid: int, most: int) -> list[tuple[list[int], list[str]]]:
        return cast("list[tuple[list[int], list[str]]]", self._call("symbols.blocked", first_tid, most))


class StacksProbe(Probe):
    name = "stacks"
    purpose = "the kernel stacks in which threads block"
    requires = ("sched",)

    def spec(self, settings: Settings) -> ProbeSpec:
        return ProbeSpec(
            name=self.name,
            sources=[source("stacks.h"), source("stacks.bpf.c")],
            requires=list(self.requires),
            symbols=[
                Symbol(macro=macro, paths=paths, optional=True)
                for macro, paths in (_URING_FIELDS | _REGISTERS).items()
            ],
            programs=[
                Program(function="print_kept_stack", kind="iterator", target="bpf_map"),
                Program(function="print_blocked_stack", kind="iterator", target="task"),
                Program(function="on_module_load", kind="tracepoint", target="module_load", optional=True),
                Program(function="on_module_free", kind="tracepoint", target="module_free", optional=True),
            ],
            maps=["stack_request", "stack_counts"],
            defines={
                **Rules.parse(settings.stacks).c_constants(os.uname().machine),
                "STACK_DEPTH": catalog.DEPTH,
                "KEPT_STACKS": catalog.KEPT_STACKS,
                "STACK_ID_MARK": catalog.ID_MARK,
                "STACK_OVER_RATE": catalog.OVER_RATE,
                "STACK_NOT_STORED": catalog.NOT_STORED,
            },
        )

    def start(self, session: Session) -> Sequence[Analysis]:
        return [StackSummary(session.context, KernelSymbols(session.kernel))]

    def limits(self, settings: Settings, skipped: list[str]) -> str:
        """Starts with the rules, which the report reads to tell what was not collected."""
        rules = Rules.parse(settings.stacks)
        if rules.submit and "TASK_URING" not in skipped and _URING_FIELDS.keys() & skipped:
            return f"{rules}; in io_uring_enter this kernel shows only uninterruptible sleeps"
        return str(rules)


PROBE = StacksProbe()
