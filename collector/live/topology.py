"""Which CPUs exist. Their numbers can have holes, and can change."""

from __future__ import annotations

from pathlib import Path

CPU_DIRECTORY = Path("/sys/devices/system/cpu")


def parse_cpu_list(text: str) -> list[int]:
    """`0-11,16-27` as numbers."""
    bounds = [part.partition("-") for part in text.strip().split(",") if part]
    return [cpu for first, _, last in bounds for cpu in range(int(first), int(last or first) + 1)]


def cpus(which: str, directory: Path = CPU_DIRECTORY) -> list[int]:
    """`which` is online, present or possible."""
    return parse_cpu_list((directory / which).read_text())
