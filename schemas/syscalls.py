"""System call names. Rows store the name, because the numbers differ between architectures."""

from __future__ import annotations

import csv
from functools import cache
from importlib import resources

MACHINES = ("x86_64", "aarch64")


@cache
def syscall_names(machine: str) -> dict[int, str]:
    lines = resources.files(__package__).joinpath("syscalls.txt").read_text().splitlines()
    rows = csv.DictReader(lines, delimiter=" ")
    return {int(row[machine]): row["name"] for row in rows if machine in MACHINES and row[machine] != "-"}
