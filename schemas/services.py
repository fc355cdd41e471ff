"""What a thread belongs to, as an operator would name it."""

from __future__ import annotations

import re

# Kubernetes' systemd driver writes a pod's id with underscores; a static pod's has no separators.
_POD = re.compile(r"pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})(?![0-9a-f])")
_CONTAINER = re.compile(r"(?:^|[-:])([0-9a-f]{64})(?:\.scope)?$")
_LXC = re.compile(r"/lxc(?:\.payload)?[./]([^/]+)")
_ESCAPE = re.compile(r"\\x([2-7][0-9a-f])")


def service_of(unit: str | None, process: str = "") -> str:
    """A thread's unit or container, else its cgroup, else its process's name: all are in the root cgroup."""
    return unit if unit and unit != "/" else process


def unit_of(path: str) -> str:
    """A cgroup's `pod UID`, `container ID` or systemd unit, or else its path. For v1 and v2 paths.

    It needs only the path, so it outlives the container.
    """
    parts = path.split("/")[::-1]  # the innermost owner is the telling one
    containers = [found[1][:12] for part in parts if (found := _CONTAINER.search(part))]
    if "kubepods" in path and (pods := _POD.findall(path)):
        pod = f"pod {pods[-1].replace('_', '-')}"
        return f"{pod}/{containers[0]}" if containers else pod
    if containers:
        return f"container {containers[0]}"
    if lxc := _LXC.match(path):
        return f"container {lxc[1]}"
    for suffixes in ((".service", ".scope", ".socket", ".mount", ".swap"), (".slice",)):
        for part in parts:
            if part.endswith(suffixes):
                return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), part)
    return path
