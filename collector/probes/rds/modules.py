"""Which parts of RDS the kernel has, found without a socket: opening one would load them."""

from __future__ import annotations

import os

CORE, RDMA, TCP = "rds", "rds_rdma", "rds_tcp"
ALL = (CORE, RDMA, TCP)
DIRECTORY = "/sys/module"


def is_live(module: str) -> bool:
    """False while it is still loading, when fentry cannot attach to it."""
    try:
        with open(f"{DIRECTORY}/{module}/initstate") as state:
            return state.read().strip() == "live"
    except OSError:
        return _is_built_in(module)


def _is_built_in(module: str) -> bool:
    """Then its folder has its parameters, which a module's gets only after its state."""
    folder = f"{DIRECTORY}/{module}"
    return os.path.exists(f"{folder}/parameters") and not os.path.exists(f"{folder}/initstate")
