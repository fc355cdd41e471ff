"""What the user asked about."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

DEFAULT_TOP = 15


class Source(enum.StrEnum):
    AUTO = "auto"
    ROWS = "rows"
    ROLLUPS = "rollups"


@dataclass(frozen=True)
class Selection:
    """A row must pass every filter that is given, by matching any one of its values."""

    hosts: Sequence[str] = ()  # globs
    labels: Mapping[str, str] = field(default_factory=dict)  # a collector must have them all
    comms: Sequence[str] = ()  # globs
    cgroups: Sequence[str] = ()  # globs
    namespaces: Sequence[str] = ()  # globs, as the next two
    pods: Sequence[str] = ()
    containers: Sequence[str] = ()
    pids: Sequence[int] = ()
    tids: Sequence[int] = ()
    since: int | None = None  # UTC nanoseconds
    until: int | None = None
    zone: tzinfo = UTC
    top: int = DEFAULT_TOP  # 0 is all
    warnings: Sequence[str] = ()  # about what was typed
    range_flags: str = "--since or --until"  # what the range was given with
    source: Source = Source.AUTO
    is_rough: bool = False  # `since` was given as so long ago, so it need not be met to the second

    @property
    def filters_threads(self) -> bool:
        return bool(self.comms or self.cgroups or self.names_containers or self.pids or self.tids)

    @property
    def names_containers(self) -> bool:
        return bool(self.namespaces or self.pods or self.containers)

    @property
    def names_ids(self) -> bool:
        return bool(self.pids or self.tids)
