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


def ids_in(path: str) -> tuple[str, str]:
    """Its pod's uid and its container's id, each empty if it has none. The innermost is the telling one."""
    pods = _POD.findall(path) if "kubepods" in path else ()
    containers = (found[1] for part in reversed(path.split("/")) if (found := _CONTAINER.search(part)))
    return pods[-1].replace("_", "-") if pods else "", next(containers, "")


def unit_of(path: str) -> str:
    """A cgroup's `pod UID`, `container ID` or systemd unit, or else its path. For v1 and v2 paths.

    It needs only the path, so it outlives the container.
    """
    pod, container = ids_in(path)
    if pod:
        return f"pod {pod}/{container[:12]}".rstrip("/")
    if container:
        return f"container {container[:12]}"
    if lxc := _LXC.match(path):
        return f"container {lxc[1]}"
    for suffixes in ((".service", ".scope", ".socket", ".mount", ".swap"), (".slice",)):
        for part in reversed(path.split("/")):
            if part.endswith(suffixes):
                return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), part)
    return path
