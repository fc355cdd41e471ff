"""How one collector is set up."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stallscope.common.errors import UsageError
from stallscope.schemas.hosts import checked_host

SHORTEST_WINDOW_NS = 100 * 10**6
LONGEST_WINDOW_NS = 600 * 10**9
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

    def __post_init__(self) -> None:
        checked_host(self.host)
        if not SHORTEST_WINDOW_NS <= self.window_ns <= LONGEST_WINDOW_NS:
            raise UsageError("--window is out of range", "Give a length from 100ms to 10min")
        if self.ring_bytes is not None and self.ring_bytes > LARGEST_RINGS_BYTES:
            raise UsageError("--ring-bytes is over the limit of 2GB", "Give a smaller size")
        texts = [*self.labels, *self.labels.values()]
        if len(self.labels) > MOST_LABELS or not all(
            t.isprintable() and len(t) <= LONGEST_LABEL for t in texts
        ):
            raise UsageError(
                "A label is not printable, or is over the limits",
                f"Give at most {MOST_LABELS}, with names and values of up to {LONGEST_LABEL} characters",
            )
