"""The stacks probe: the kernel stack in which a thread left the CPU."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from stallscope.collector.core.events import TaskState
from stallscope.collector.live.user_stacks import KEPT_JOINED_IDS
from stallscope.collector.privileged.spec import ProbeSpec, Program
from stallscope.collector.probes import Probe, Session, symbols
from stallscope.collector.probes.stacks import catalog
from stallscope.collector.probes.stacks.summary import StackSummary
from stallscope.collector.probes.stacks.user_frames import JoinedStacks, of_long_blocks
from stallscope.collector.row_builder import RowBuilder
from stallscope.collector.settings import Settings
from stallscope.schemas.stack_rules import MOST_SYSCALLS, STATES, Rules
from stallscope.schemas.syscalls import syscall_names

_TASK_STATES = {
    "blocked": (TaskState.D,),
    "sleep": (TaskState.S, TaskState.I, TaskState.T, TaskState.TRACED, TaskState.P),
    "preempted": (TaskState.R,),
}
_URING_FIELDS = {
    "TASK_URING": ["task_struct.io_uring"],
    "URING_LAST_RING": ["io_uring_task.last"],
    "RING_LOCK_OWNER": ["io_ring_ctx.uring_lock.owner", "io_ring_ctx.uring_lock.rtmutex.owner"],
}
_REGISTERS = {"REGS_RESULT": ["pt_regs.ax", "pt_regs.regs"], "REGS_FIRST_ARGUMENT": ["pt_regs.orig_x0"]}


def rule_constants(rules: Rules, machine: str) -> dict[str, int]:
    numbers = {name: number for number, name in syscall_names(machine).items()}
    calls = rules.calls | {("io_submit", state) for state in STATES if rules.submit}
    packed = [
        numbers[name] << 8 | _mask(state for state in STATES if (name, state) in calls)
        for name in sorted({name for name, _ in calls} & numbers.keys())
    ]
    packed += [0] * (MOST_SYSCALLS + 1 - len(packed))
    constants = {f"STACK_RULE_{index}": rule for index, rule in enumerate(packed)}
    if rules.submit and "io_uring_enter" in numbers:
        constants["URING_ENTER"] = numbers["io_uring_enter"]
    return constants | {"STACK_STATES": _mask(rules.states), "STACK_RATE": rules.rate}


def _mask(states: Iterable[str]) -> int:
    return sum(1 << task_state for state in states for task_state in _TASK_STATES[state])


class StacksProbe(Probe):
    name = "stacks"
    purpose = "the kernel stacks in which threads block"
    requires = ("sched",)

    def spec(self, settings: Settings) -> ProbeSpec:
        return self.make_spec(
            ["stacks.h", "stacks.bpf.c"],
            symbols=symbols(_URING_FIELDS | _REGISTERS, optional=True),
            programs=[
                Program(function="print_kept_stack", kind="iterator", target="bpf_map"),
                Program(function="print_blocked_stack", kind="iterator", target="task"),
                Program(function="on_module_load", kind="tracepoint", target="module_load", optional=True),
                Program(function="on_module_free", kind="tracepoint", target="module_free", optional=True),
            ],
            maps=["stack_request", "stack_counts"],
            defines={
                **rule_constants(Rules.parse(settings.stacks), os.uname().machine),
                "STACK_DEPTH": catalog.DEPTH,
                "KEPT_STACKS": catalog.KEPT_STACKS,
                "STACK_ID_MARK": catalog.ID_MARK,
                "STACK_OVER_RATE": catalog.OVER_RATE,
                "STACK_NOT_STORED": catalog.NOT_STORED,
            },
        )

    def start(self, session: Session) -> Sequence[RowBuilder]:
        joined, line = None, session.user_stacks
        if Rules.parse(session.settings.stacks).user and session.context.is_active("user_stacks"):
            kernel_ids = np.frombuffer(session.keeper.map("joined_ids", 8 * KEPT_JOINED_IDS), np.uint32)
            joined = JoinedStacks(line, kernel_ids.reshape(-1, 2))
        of_blocks = partial(of_long_blocks, line, shortest_ns=session.settings.stall_ns)
        return [StackSummary(session.context, catalog.Symbols(session.keeper), joined, of_blocks)]

    def limits(self, settings: Settings, skipped: list[str]) -> str:
        """Starts with the rules, which the report reads to tell what was not collected."""
        rules = Rules.parse(settings.stacks)
        if rules.submit and "TASK_URING" not in skipped and _URING_FIELDS.keys() & skipped:
            return f"{rules}; in io_uring_enter this kernel shows only uninterruptible sleeps"
        return str(rules)


PROBE = StacksProbe()
