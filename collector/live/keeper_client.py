"""The collector's line to the keeper, the process that holds its probes."""

from __future__ import annotations

import mmap
import os
import socket
import sys
import threading
from contextlib import suppress
from typing import Any

from stallscope.collector.privileged import channel, confinement
from stallscope.collector.privileged.loading import launch_arguments
from stallscope.collector.privileged.spec import Loaded, ProbeSpec
from stallscope.common.errors import StallscopeError


def require_privileges() -> None:
    held = confinement.held()
    if not (
        held >> confinement.SYS_ADMIN & 1 or (held >> confinement.PERFMON & 1 and held >> confinement.BPF & 1)
    ):
        fix = "Give the container CAP_BPF and CAP_PERFMON" if os.geteuid() == 0 else "Run it with sudo"
        raise StallscopeError("Tracing needs root", fix)


class KeeperClient:
    """Only these probes can ever be loaded through it. A call waits for those of other threads."""

    def __init__(self, specs: list[ProbeSpec]) -> None:
        require_privileges()
        self._lock = threading.Lock()
        self._socket, theirs = socket.socketpair()
        with theirs:
            theirs.set_inheritable(True)
            arguments = launch_arguments(sys.executable, "keeper", theirs.fileno(), "-S")
            self.pid = os.posix_spawn(sys.executable, arguments, os.environ, setsid=True)
        channel.send(self._socket, specs)

    def load(self, names: list[str]) -> Loaded:
        loaded: Loaded = self.call("probes.load", names)
        return loaded

    def call(self, operation: str, *arguments: Any) -> Any:
        """Runs one of privileged/operations, and returns its JSON, its bytes or its descriptor."""
        with self._lock:
            with suppress(OSError):  # the answer says that the keeper has gone
                channel.send(self._socket, [operation, arguments])
            return self._answer()

    def map(self, name: str, length: int, offset: int = 0, writable: bool = False) -> mmap.mmap:
        """Part of one of the probes' maps, as memory."""
        descriptor = self.call("probes.share", name)
        try:
            return mmap.mmap(
                descriptor, length, prot=mmap.PROT_READ | mmap.PROT_WRITE * writable, offset=offset
            )
        finally:
            os.close(descriptor)

    def _answer(self) -> Any:
        try:
            answer, blob, descriptors = channel.receive(self._socket)
        except (EOFError, OSError):
            raise StallscopeError(
                "The process that held the probes has gone", "Start stallscope again"
            ) from None
        if "refused" in answer:
            raise StallscopeError(*answer["refused"])
        if descriptors:
            os.set_inheritable(descriptors[0], False)
            return descriptors[0]
        return answer.get("result", blob)

    def close(self) -> None:
        """The probes are detached when this returns."""
        self._socket.close()
        os.waitpid(self.pid, 0)
