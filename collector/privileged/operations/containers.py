"""Names pods and containers from the files that the kubelet, Docker and Podman keep. No daemon is asked.

Docker's file also has the container's environment. Only the name leaves the keeper.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..keeper import Keeper

_CONTAINER_ID = re.compile(r"[0-9a-f]{64}")
_MOST_BYTES = 1 << 24


def names(wanted: list[list[str]], root: Path = Path("/")) -> list[list[str]]:
    """For each pod's uid and container's id, of which one may be empty: the namespace, pod and container."""
    # NAMESPACE_POD_UID, and POD_NAMESPACE_CONTAINER-ID.log. No name in Kubernetes has an underscore.
    pods = {uid: [namespace, pod] for namespace, pod, uid in _listed(root / "var/log/pods")}
    in_pods = {last[-68:-4]: last[:-69] for _, _, last in _listed(root / "var/log/containers")}
    return [
        [*pods[uid], in_pods.get(container, "")] if uid in pods else ["", "", _outside_pods(root, container)]
        for uid, container in wanted
    ]


def _listed(folder: Path) -> list[list[str]]:
    with suppress(OSError):
        return [parts for name in os.listdir(folder) if len(parts := name.split("_")) == 3]
    return []


def _outside_pods(root: Path, container: str) -> str:
    if not _CONTAINER_ID.fullmatch(container):
        return ""
    data = "var/lib/docker"
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        data = _json(root / "etc/docker/daemon.json")["data-root"].lstrip("/")
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(_json(root / data / "containers" / container / "config.v2.json")["Name"]).lstrip("/")
    for name in ("containers.json", "volatile-containers.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            for each in _json(root / "var/lib/containers/storage/overlay-containers" / name):
                if each["id"] == container:
                    return str(each["names"][0])
    return ""


def _json(path: Path) -> Any:
    with path.open("rb") as file:
        return json.loads(file.read(_MOST_BYTES))


def _of_this_host(keeper: Keeper, wanted: list[list[str]]) -> list[list[str]]:
    return names(wanted)


OPERATIONS = {"names": _of_this_host}
