"""Starts the keeper's threads for user stacks."""

from __future__ import annotations

import resource
import socket
import threading
from collections.abc import Callable

from .. import confinement
from ..inspection.copies import Copies
from ..inspection.looks import Looks
from ..inspection.processes import MOST_FILES, Processes
from ..inspection.service import Service
from ..keeper import Keeper

# To run the iterator, to read other users' mappings, and to reach their files by way of those.
_TO_READ = (
    confinement.BPF,
    confinement.SYS_PTRACE,
    confinement.CHECKPOINT_RESTORE,
    confinement.DAC_READ_SEARCH,
)
# The unwinder becomes nobody, and may have to be killed.
_TO_UNWIND = (confinement.SETUID, confinement.SETGID, confinement.KILL)


def start(keeper: Keeper) -> socket.socket:
    """Only once, and before the keeper is confined. Returns the collector's end of the service's socket."""
    if "user stacks" in keeper.kept or "output" in keeper.kept:
        raise ValueError("it is too late to start")
    keeper.kept["user stacks"] = True
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2 * MOST_FILES)), hard))
    copies, at_switches, processes = Copies(), Copies(), Processes()
    looks = Looks(keeper, copies, at_switches, processes)
    service = Service(looks, copies, at_switches, processes, keeper.option("user_stacks", "inspect"))
    ours, theirs = socket.socketpair()
    _start_confined(looks.run, _TO_READ)
    _start_confined(lambda: service.run(ours), (*_TO_READ, *_TO_UNWIND))
    return theirs


def _start_confined(job: Callable[[], object], capabilities: tuple[int, ...]) -> None:
    confined = threading.Event()

    def run() -> None:
        try:
            confinement.confine(capabilities)
        finally:
            confined.set()
        job()

    threading.Thread(target=run, daemon=True).start()
    confined.wait()


OPERATIONS = {"start": start}
