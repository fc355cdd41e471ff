"""System call names. Rows store the name, because the numbers differ between architectures."""

from __future__ import annotations

from functools import cache
from importlib import resources

MACHINES = ("x86_64", "aarch64")


@cache
def syscall_names(machine: str) -> dict[int, str]:
    if machine not in MACHINES:
        return {}
    table = resources.files(__package__).joinpath("syscall_tables", f"{machine}.txt").read_text()
    rows = (line.split() for line in table.splitlines() if not line.startswith("#"))
    return {int(number): name for number, name in rows}
