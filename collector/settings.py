"""How one collector is set up."""

from __future__ import annotations

import enum
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stallscope.common.errors import UsageError
from stallscope.schemas.hosts import checked_host

SHORTEST_WINDOW_NS = 100 * 10**6
LONGEST_WINDOW_NS = 600 * 10**9
SHORTEST_STALL_NS, LONGEST_STALL_NS = 20 * 10**6, 60 * 10**9
LARGEST_RINGS_BYTES = 2 << 30
MOST_LABELS, LONGEST_LABEL = 32, 256


class DetailMode(enum.StrEnum):
    ALWAYS = "always"
    TRIGGERED = "triggered"
    OFF = "off"


@dataclass(frozen=True)
class Settings:
    host: str
    window_ns: int = 10**9
    detail: DetailMode = DetailMode.ALWAYS
    keep: bool = False  # whether its rows never expire
    labels: Mapping[str, str] = field(default_factory=dict)
    probes: Sequence[str] = ()  # none named is all
    ring_bytes: int | None = None  # for the whole host
    stacks: str = "default"  # the stacks probe reads it
    stall_ns: int = 100 * 10**6  # the shortest that gets a record
    redact: bool = False  # whether paths and addresses are left out
    inspect: str = field(default_factory=lambda: os.environ.get("STALLSCOPE_INSPECT") or "all")

    def __post_init__(self) -> None:
        checked_host(self.host)
        if not SHORTEST_WINDOW_NS <= self.window_ns <= LONGEST_WINDOW_NS:
            raise UsageError("--window is out of range", "Give a length from 100ms to 10min")
        if self.ring_bytes is not None and self.ring_bytes > LARGEST_RINGS_BYTES:
            raise UsageError("--ring-bytes is over the limit of 2GB", "Give a smaller size")
        if not SHORTEST_STALL_NS <= self.stall_ns <= LONGEST_STALL_NS:
            raise UsageError("--stall-threshold is out of range", "Give a length from 20ms to 1min")
        if not re.fullmatch(r"pid:[1-9][0-9]{0,8}|(?!pid:)[^\d\s].*", self.inspect):
            raise UsageError(
                f"--inspect {self.inspect!r} names nobody", "Give all, off, a cgroup or a glob, or pid:N"
            )
        texts = [*self.labels, *self.labels.values()]
        if len(self.labels) > MOST_LABELS or not all(
            t.isprintable() and len(t) <= LONGEST_LABEL for t in texts
        ):
            raise UsageError(
                "A label is not printable, or is over the limits",
                f"Give at most {MOST_LABELS}, with names and values of up to {LONGEST_LABEL} characters",
            )
