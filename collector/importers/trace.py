"""What every importer gives: a trace that has been read, and is ready to be placed and stored."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from stallscope.collector.importers.lines import Damage
from stallscope.common.errors import UsageError
from stallscope.schemas.batch import Batch

# 2000-01-01 UTC: where a trace's clock has its zero if nothing ties it to the calendar.
UNDATED_ZERO_NS = 946_684_800 * 10**9
_LATEST_NS = 7_258_118_400 * 10**9  # 2200


@dataclass
class Trace:
    source: str  # its format
    digest: int  # of what was read, so the same for a file's CRLF or gzip form
    first: int  # on its own clock
    last: int
    damage: Damage
    contents: dict[str, int]  # how many of what it holds
    clock_offset: int | None = None  # UTC less its clock, if it says
    named_host: str = ""
    skipped: dict[str, int] = field(default_factory=dict)  # by type of event
    lost: int = 0
    not_recorded: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)  # how it falls short, and how to record it instead

    @property
    def host(self) -> str:
        return self.named_host or f"trace-{self.digest >> 32:08x}"

    def batches(self, host: str | None = None, start: int | None = None) -> Iterator[Batch]:
        """`start` is the UTC time of its first event."""
        offset = UNDATED_ZERO_NS if self.clock_offset is None else self.clock_offset
        if start is not None:
            offset = start - self.first
        if self.first + offset < 0 or self.last + offset > _LATEST_NS:
            raise UsageError("The trace would not lie between 1970 and 2200", "Place it with --start")
        return self._batches(host or self.host, offset)

    def _batches(self, host: str, clock_offset: int) -> Iterator[Batch]:
        raise NotImplementedError

    def _run_id(self, host: str, start: int) -> int:
        identity = f"{self.digest} {start} {host}".encode()
        return (int.from_bytes(hashlib.blake2b(identity, digest_size=8).digest()) >> 1) + 1
