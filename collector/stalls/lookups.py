"""What is asked of the kernel, or of the requests' sums, only once a wait has proved to matter."""

from __future__ import annotations

from collections.abc import Sequence

from stallscope.collector.stalls.facts import Fact, Mark, address_text


class Lookups:
    """This one knows nothing. The waits probe has the real one."""

    redact = False

    def path(self, name: int) -> str:
        return ""

    def text(self, name: int) -> str:
        """A cgroup's path, or a Unix socket's."""
        return ""

    def owners(self, key: int) -> Sequence[int]:
        """The processes that have a pipe's reading end, a socket or a locked file open."""
        return ()

    def usual_ns(self, service: int) -> int:
        """Of its requests at its endpoint; 0 if it has had too few."""
        return 0

    def server(self, listener: int) -> int:
        """A process that has lately answered there, or 0."""
        return 0

    def servers_named(self, comm: str, cgroup: str) -> Sequence[int]:
        """Some of the processes of this name that have lately answered requests."""
        return ()

    def memory_cgroup(self, pid: int) -> str:
        return ""

    def socket(self, fact: Fact, accepted: bool = False) -> str:
        """From the client's address to the server's."""
        if self.redact or not fact.has(Mark.INET):
            return self.text(fact.name) if not self.redact else ""
        ends = address_text(fact.address, fact.port), address_text(fact.peer_address, fact.peer_port)
        return " to ".join(ends[::-1] if accepted else ends)
