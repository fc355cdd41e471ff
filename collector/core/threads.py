"""The threads as they stood at the end of a slice or a window.

A thread lives in a slot, an index into the arrays here. The slot is reused once the window in which the
thread exited has closed; the thread's id never is.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from stallscope.collector.core.groups import numbered
from stallscope.schemas.rows import Array, Text, printable

IDLE = 0  # a slot that stays blank
DEAD = 5  # besides the values of State

CgroupPath = Callable[[int, int], str]


def resized(array: Array, length: int, fill: int = 0) -> Array:
    """For arrays indexed by slot or CPU."""
    if len(array) >= length:
        return array[:length]
    larger = np.full((length, *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger


class Threads:
    def __init__(
        self, threads: Mapping[str, Array], names: Mapping[str, Array], cgroup_path: CgroupPath
    ) -> None:
        self._threads, self._names, self._cgroup_path = threads, names, cgroup_path
        self.id, self.pid, self.tid = threads["id"], threads["pid"], threads["tid"]  # 0 in a free slot
        self.name = threads["name"]  # stands for a comm and a cgroup; see `texts`
        self.kernel, self.state = threads["kernel"], threads["state"]
        self.active = threads["active"]  # whether it has an interval in this window
        self.forked = threads["forked"]  # in this window
        self.since = threads["since"]  # accounted up to here; for a dead thread, when it exited
        self.first_seen, self.syscall = threads["first_seen"], threads["syscall"]

    def __len__(self) -> int:
        return len(self.id)

    @property
    def name_serial(self) -> Array:
        """Unlike `name`, it can be compared with an earlier window's."""
        serial: Array = self._names["serial"].take(self.name)
        return serial

    def families(self, names: Array) -> Array:
        """For forked workers, the process that they were forked from; else 0."""
        families: Array = self._names["family"].take(names)
        return families

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in (*self._names.values(), *self._threads.values()))

    def columns(self, slots: Array) -> dict[str, Array | Text]:
        """The columns that name these threads in a table."""
        comm, cgroup = self.texts(self.name.take(slots))
        numbers = {"thread": self.id.take(slots), "pid": self.pid.take(slots), "tid": self.tid.take(slots)}
        return {**numbers, "comm": comm, "cgroup": cgroup}

    def cgroups(self, slots: Array) -> list[str]:
        """The paths that these threads have between them."""
        used, _ = numbered(self.name.take(slots))
        used = used[self._names["identified"][used] != 0]
        pairs = set(zip(*(self._names[part][used].tolist() for part in ("named", "cpu_cgroup")), strict=True))
        return sorted({self._cgroup_path(*pair) for pair in pairs})

    def texts(self, names: Array) -> tuple[Text, Text]:
        """Their comms and cgroups."""
        used, which = numbered(names)
        comms, *ids = (
            self._names[part][used].tolist() for part in ("comm", "identified", "named", "cpu_cgroup")
        )
        paths = (
            self._cgroup_path(*pair) if identified else "" for identified, *pair in zip(*ids, strict=True)
        )
        return Text.of(map(printable, comms))[which], Text.of(paths)[which]
