"""What `stacks` was asked, beyond the filters that all reports share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.scope import Scope
from stallscope.common import globs
from stallscope.common.errors import UsageError
from stallscope.schemas.stack_rules import SUBMIT_SYSCALLS, known_syscalls, nearest_names

Order = Literal["count", "time"]


@dataclass(frozen=True)
class Question:
    syscalls: Sequence[str] = ()
    states: Sequence[str] = ()
    reasons: Sequence[str] = ()  # globs
    order: Order | None = None
    offsets: bool = False

    def __post_init__(self) -> None:
        for name in self.syscalls:
            # A call that is newer than the collector's table is stored by its number.
            if name not in known_syscalls() and not re.fullmatch(r"syscall_[0-9]+", name):
                raise UsageError(
                    f"There is no system call {name!r}",
                    nearest_names(name, known_syscalls()) or "Give the kernel's name for one, such as fsync",
                )

    @property
    def frames_column(self) -> str:
        return "sites" if self.offsets else "frames"

    def rules(self) -> str:
        """The collector's --stacks for just this."""
        if not self.syscalls:
            return ",".join(self.states) or "default"
        rules: list[str] = []
        for name in self.syscalls:
            if name not in known_syscalls():
                rules += self.states or ["all"]
            elif self.states:
                rules += [f"{name}:{state}" for state in self.states]
            else:
                rules.append("submit" if name in SUBMIT_SYSCALLS else name)
        return ",".join(dict.fromkeys(rules))

    def bound_to(self, scope: Scope) -> Scope:
        """The scope in which this question's conditions can be run."""
        parameters = {
            "syscalls": list(self.syscalls),
            "states": list(self.states),
            "reason_pattern": globs.to_regex(self.reasons),
        }
        scope = victims.with_threads_found(scope)
        return replace(scope, bound={**scope.bound, **parameters})

    @property
    def condition(self) -> str:
        """For rows of either table of stacks."""
        conditions = {
            "syscall IN {syscalls:Array(String)}": self.syscalls,
            "toString(state) IN {states:Array(String)}": self.states,
            "match(reason, {reason_pattern:String})": self.reasons,
        }
        return " AND ".join(sql for sql, given in conditions.items() if given) or "1"

    def windows(self, scope: Scope) -> str:
        """The condition for the rows of stack_windows that answer it."""
        if not scope.selection.filters_threads:
            return f"{scope.windows} AND {self.condition}"
        # A thread that slept through the range has rows here but none in thread_windows.
        threads = f"({scope.threads} OR {victims.victim_windows(scope)})"
        return f"{scope.windows} AND {threads} AND {self.condition}"
