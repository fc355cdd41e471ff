"""From the cgroup ids that probes report to paths.

A thread is named by its cpu controller's cgroup where cgroup v1 has put it in one, and otherwise by the
hierarchy that systemd and container runtimes always fill: the unified one, or else that of `pids`.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PATH_BYTES = 448  # it must fit on a probe's stack
_MOST_KEPT = 1 << 14
_ROOT_ID = 1
_WALK_EVERY_S = 5


@dataclass(frozen=True)
class Hierarchy:
    id: int  # 0 is the unified one
    mount: str
    root: str  # the cgroup that the mount shows


@dataclass(frozen=True)
class Hierarchies:
    naming: Hierarchy | None
    cpu: Hierarchy | None  # only on cgroup v1

    @classmethod
    def read(cls, proc: Path = Path("/proc")) -> Hierarchies:
        numbers = {}
        for line in os.fsdecode((proc / "self/cgroup").read_bytes()).splitlines():
            number, controllers, _ = line.split(":", 2)
            numbers.update(dict.fromkeys(controllers.split(","), int(number)))
        found: dict[str, Hierarchy] = {}
        for line in os.fsdecode((proc / "self/mountinfo").read_bytes()).split("\n"):
            mount, _, source = (part.split(" ") for part in line.partition(" - "))
            if source[0] in ("cgroup", "cgroup2"):
                for controller in source[2].split(",") if source[0] == "cgroup" else [""]:
                    if controller in numbers:
                        found.setdefault(
                            controller, Hierarchy(numbers[controller], *map(_unescaped, mount[4:2:-1]))
                        )
        return cls(found.get("") or found.get("pids"), found.get("cpu"))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


class CgroupPaths:
    """`remembered` answers for cgroups that the probe saw being made, even if they are gone."""

    def __init__(self, hierarchies: Hierarchies, remembered: Callable[[int, int], str | None]) -> None:
        self._hierarchies, self._remembered = hierarchies, remembered
        self._paths: dict[tuple[int, int], str] = {}
        self._next_walk: dict[int, float] = {}

    def path(self, named: int, cpu_cgroup: int) -> str:
        if self._hierarchies.cpu and cpu_cgroup > _ROOT_ID:
            return self._find(self._hierarchies.cpu, cpu_cgroup)
        return self._find(self._hierarchies.naming or Hierarchy(0, "", ""), named) if named else ""

    def read_all(self) -> None:
        for hierarchy in (self._hierarchies.naming, self._hierarchies.cpu):
            if hierarchy:
                self._walk(hierarchy)

    def _find(self, hierarchy: Hierarchy, cgroup: int) -> str:
        key = hierarchy.id, cgroup
        if cgroup == _ROOT_ID:
            return "/"
        if key not in self._paths:
            if len(self._paths) > _MOST_KEPT:
                self._paths.clear()
                self._next_walk.clear()
            if path := self._remembered(*key):
                self._paths[key] = path
            elif hierarchy.mount and time.monotonic() >= self._next_walk.get(hierarchy.id, 0):
                self._walk(hierarchy)
        return self._paths.get(key, "")

    def _walk(self, hierarchy: Hierarchy) -> None:
        for directory, _, _ in os.walk(hierarchy.mount):
            try:
                cgroup = os.stat(directory).st_ino & 0xFFFFFFFF
            except OSError:
                continue
            path = hierarchy.root.rstrip("/") + directory.removeprefix(hierarchy.mount) or "/"
            self._paths[hierarchy.id, cgroup] = os.fsencode(path).decode("utf-8", "backslashreplace")
        self._next_walk[hierarchy.id] = time.monotonic() + _WALK_EVERY_S
