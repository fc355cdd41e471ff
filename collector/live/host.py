"""The facts about this host that come from /proc and /sys, and its clocks."""

from __future__ import annotations

import os
import struct
import time
from contextlib import suppress
from pathlib import Path

from stallscope.collector.live import topology
from stallscope.collector.live.cgroups import CgroupPaths, Hierarchies
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.row_builder import Host
from stallscope.schemas.rows import printable

_CLOCK_STEP_NS = 1_000_000
_NAMES_LAST_S = 10
_NAME_BYTES = 253


class Clock:
    """The monotonic clock as the probes read it, outside any time namespace."""

    def __init__(self) -> None:
        self._namespace = 0
        with suppress(OSError):
            _, seconds, ns = Path("/proc/self/timens_offsets").read_text().split()[:3]
            self._namespace = int(seconds) * 10**9 + int(ns)
        self._offset = 0

    def now(self) -> int:
        return time.monotonic_ns() - self._namespace

    def offset(self) -> int:
        """UTC less `now`. NTP slews both alike, so only a step or a suspend changes it."""
        readings = [(self.now(), time.time_ns(), self.now()) for _ in range(3)]
        before, wall, after = min(readings, key=lambda reading: reading[2] - reading[0])
        if abs(wall - before - self._offset) > _CLOCK_STEP_NS + after - before:
            self._offset = wall - before
        return self._offset


class LiveHost(Host):
    def __init__(self, keeper: KeeperClient) -> None:
        self.kernel, self.machine = os.uname().release, os.uname().machine
        self._keeper = keeper
        self._cgroups = CgroupPaths(Hierarchies.read(), self._remembered_cgroup)
        self._device_names: dict[int, tuple[float, str]] = {}
        self._steal = _steal_so_far()

    def online_cpus(self) -> list[int]:
        return topology.cpus("online")

    def cgroup_path(self, named: int, cpu_cgroup: int) -> str:
        return self._cgroups.path(named, cpu_cgroup)

    def read_cgroups(self) -> None:
        """At the start: the probe never saw these being made, and one may be gone when its name is wanted."""
        self._cgroups.read_all()

    def container_names(self, ids: list[tuple[str, str]]) -> list[tuple[str, ...]]:
        answers = self._keeper.call("containers.names", ids)
        return [
            tuple(printable(name.encode(errors="replace")[:_NAME_BYTES]) for name in names)
            for names in answers
        ]

    def device_name(self, irq: int) -> str:
        read_at, name = self._device_names.get(irq, (0.0, f"irq{irq}"))
        if time.monotonic() - read_at > _NAMES_LAST_S:  # a number passes to another device when freed
            with suppress(OSError):
                name = printable(Path(f"/sys/kernel/irq/{irq}/actions").read_bytes()).strip() or name
            self._device_names[irq] = time.monotonic(), name
        return name

    def steal_ns(self) -> dict[int, int]:
        before, self._steal = self._steal, _steal_so_far()
        return {cpu: max(0, ns - before[cpu]) for cpu, ns in self._steal.items() if cpu in before}

    def _remembered_cgroup(self, hierarchy: int, cgroup: int) -> str | None:
        key = struct.pack("=II", hierarchy, cgroup)
        return printable(self._keeper.call("probes.lookup", "cgroup_names", key.hex()))


def _steal_so_far() -> dict[int, int]:
    tick_ns = 10**9 // os.sysconf("SC_CLK_TCK")
    with open("/proc/stat") as lines:
        rows = [line.split() for line in lines if line.startswith("cpu") and line[3].isdigit()]
    return {int(row[0][3:]): int(row[8]) * tick_ns for row in rows}


def sees_every_thread() -> bool:
    return os.stat("/proc/self/ns/pid").st_ino == 0xEFFFFFFC  # the initial namespace's fixed number
