"""System call names. Rows store the name, because the numbers differ between architectures."""

from __future__ import annotations

from functools import cache
from importlib import resources

from stallscope.collector.events import SYSCALL_NONE, SYSCALL_UNKNOWN

MACHINES = ("x86_64", "aarch64")


@cache
def syscall_names(machine: str) -> dict[int, str]:
    names = {SYSCALL_NONE: "", SYSCALL_UNKNOWN: "?"}
    if machine in MACHINES:
        table = (
            resources.files("stallscope.collector").joinpath("syscall_tables", f"{machine}.txt").read_text()
        )
        rows = (line.split() for line in table.splitlines() if not line.startswith("#"))
        names.update({int(number): name for number, name in rows})
    return names


def syscall_name(machine: str, number: int) -> str:
    return syscall_names(machine).get(number, f"syscall_{number}")
