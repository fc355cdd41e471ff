"""Which RDS modules the kernel has, found without a socket: opening one would load them."""

from __future__ import annotations

CORE, RDMA = "rds", "rds_rdma"
DIRECTORY = "/sys/module"


def is_live(module: str) -> bool:
    """False while it is still loading, when fentry cannot attach to it."""
    try:
        with open(f"{DIRECTORY}/{module}/initstate") as state:
            return state.read().strip() == "live"
    except OSError:
        return False
