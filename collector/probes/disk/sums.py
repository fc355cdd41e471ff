"""From the kernel's sums, which are kept for each CPU, to a window's rows."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from stallscope.collector.row_builder import Host
from stallscope.schemas.rows import Rows, printable
from stallscope.schemas.tables.disk import DISK_WINDOWS, MOST_PROCESSES

SUM = struct.Struct("=32s4I16s5Q")  # struct disk_sum


@dataclass
class _Sum:
    comm: str = ""
    cgroups: tuple[int, int] = (0, 0)
    kernel_thread: bool = False
    requests: int = 0
    bytes: int = 0
    written_bytes: int = 0
    flight_ns: int = 0
    longest_ns: int = 0

    def add(self, other: _Sum) -> None:
        self.requests += other.requests
        self.bytes += other.bytes
        self.written_bytes += other.written_bytes
        self.flight_ns += other.flight_ns
        self.longest_ns = max(self.longest_ns, other.longest_ns)


class Sums:
    """One window's, by device and pid."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, int], _Sum] = {}

    def add(self, drained: bytes) -> None:
        for device, pid, kernel_thread, named, cpu_cgroup, comm, *counts in SUM.iter_unpack(drained):
            part = _Sum(printable(comm), (named, cpu_cgroup), bool(kernel_thread), *counts)
            if (whole := self._sums.setdefault((printable(device), pid), part)) is not part:
                if part.flight_ns > whole.flight_ns:  # an exec may lie between them
                    whole.comm = part.comm
                whole.add(part)

    def rows(self, time: int, window_ns: int, host: Host) -> Rows:
        kept: dict[tuple[str, int], _Sum] = {}
        processes = 0
        for (device, pid), each in sorted(self._sums.items(), key=lambda item: -item[1].flight_ns):
            if pid and processes < MOST_PROCESSES:
                kept[device, pid] = each
                processes += 1
            else:
                kept.setdefault((device, 0), _Sum()).add(each)
        records = [
            {
                "time": time,
                "window_ns": window_ns,
                "device": device,
                "pid": pid,
                "comm": each.comm,
                "cgroup": host.cgroup_path(*each.cgroups),
                "kernel_thread": each.kernel_thread,
                "requests": each.requests,
                "bytes": each.bytes,
                "written_bytes": each.written_bytes,
                "flight_ns": each.flight_ns,
                "longest_ns": each.longest_ns,
            }
            for (device, pid), each in sorted(kept.items())
        ]
        return Rows.from_records(DISK_WINDOWS, records)
