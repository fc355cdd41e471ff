"""What `stacks` was asked, beyond the filters that all reports share."""

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.queries import Queries, flag, parts_of, unless
from stallscope.analysis.shared.report import Request
from stallscope.analysis.shared.scope import Scope
from stallscope.common import globs
from stallscope.common.errors import UsageError
from stallscope.common.options import Option
from stallscope.schemas.stack_rules import SUBMIT_SYSCALLS, known_syscalls, nearest_names

SQL, PARTS = Queries(__package__), parts_of(__package__)
GRAPHS = ("folded", "html", "pprof")
MOST_ROWS = 50_000
_SORT = Option("count or time. Default: count, and time for graphs.", "KEY")


class State(enum.StrEnum):
    BLOCKED = "blocked"
    SLEEP = "sleep"
    PREEMPTED = "preempted"


@dataclass(frozen=True)
class StacksRequest(Request):
    syscall: Annotated[Sequence[str], Option("Only switches inside this system call.", "NAME")] = ()
    state: Annotated[
        Sequence[State], Option("Only blocked (uninterruptible), sleep or preempted.", "NAME")
    ] = ()
    reason: Annotated[Sequence[str], Option("Only stacks with this wait reason.", "GLOB")] = ()
    sort: Annotated[Literal["count", "time"] | None, _SORT] = None
    events: Annotated[bool, Option("List each occurrence; with --sort time, the longest first.")] = False
    offsets: Annotated[bool, Option("Show each frame's offset and module.")] = False
    user: Annotated[bool, Option("Join the program's frames to the kernel's.")] = False

    def __post_init__(self) -> None:
        for name in self.syscall:
            # A call that is newer than the collector's table is stored by its number.
            if name not in known_syscalls() and not re.fullmatch(r"syscall_[0-9]+", name):
                raise UsageError(
                    f"There is no system call {name!r}",
                    nearest_names(name, known_syscalls()) or "Give the kernel's name for one, such as fsync",
                )
        graph = self.format in GRAPHS
        if self.events and (graph or self.table or self.sort == "count"):
            other = f"--format {self.format}" if graph else "--table" if self.table else "--sort count"
            raise UsageError(f"--events lists occurrences, and {other} is for totals", "Drop one of them")
        if graph and self.table:
            raise UsageError(f"--format {self.format} has no tables", "Drop --table")

    def order(self) -> str:
        return self.sort or ("time" if self.format in GRAPHS else "count")

    def needs_detail(self) -> bool:
        return self.events

    def stack_rules(self) -> str:
        return rules_for(self.syscall, self.state) + ",user" * self.user

    def bind(self, scope: Scope) -> Scope:
        """The scope in which this package's queries can be run."""
        unused = unless(syscall_listed=self.syscall, state_listed=self.state, reason_matches=self.reason)
        return victims.with_threads_found(scope).binding(
            **PARTS | unused | unless(of_threads=self.selection.filters_threads),
            syscalls=self.syscall,
            states=self.state,
            reason_pattern=globs.to_regex(self.reason),
            frames="sites" if self.offsets else "frames",
            offsets=flag(self.offsets),
            user=flag(self.user),
            by_time=flag(self.order() == "time"),
            top=min(scope.selection.top or MOST_ROWS, MOST_ROWS),
        )


def rules_for(syscalls: Sequence[str], states: Sequence[str]) -> str:
    """The collector's --stacks for just these."""
    if not syscalls:
        return ",".join(states) or "default"
    rules: list[str] = []
    for name in syscalls:
        if name not in known_syscalls():
            rules += states or ["all"]
        elif states:
            rules += [f"{name}:{state}" for state in states]
        else:
            rules.append("submit" if name in SUBMIT_SYSCALLS else name)
    return ",".join(dict.fromkeys(rules))
