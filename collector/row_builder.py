"""What a probe's Python side implements, and what it is given."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from stallscope.collector.core._native import Core
from stallscope.collector.core.events import LAYER_SHIFT, Layer
from stallscope.collector.core.slices import ClosedWindow, Slice
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.health import ProbeState

SOFTIRQS = ("HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU")
VECTORS = (
    "local_timer",
    "reschedule",
    "call_function",
    "call_function_single",
    "irq_work",
    "x86_platform_ipi",
    "thermal_apic",
    "threshold_apic",
    "deferred_error_apic",
    "error_apic",
    "spurious_apic",
)


class Host:
    """Facts about the traced host that are not events. This one knows none; a live host or a trace does."""

    kernel = ""
    machine = ""
    source = "live"
    records_migrations = True

    def online_cpus(self) -> list[int]:
        return []

    def cgroup_path(self, named: int, cpu_cgroup: int) -> str:
        """From the two ids in an IDENTITY event."""
        return ""

    def container_names(self, ids: list[tuple[str, str]]) -> list[tuple[str, ...]]:
        """For each pod's uid and container's id: the namespace, pod and container, or empty text."""
        return [("", "", "")] * len(ids)

    def device_name(self, irq: int) -> str:
        return f"irq{irq}"

    def steal_ns(self) -> dict[int, int]:
        """By CPU, since the last call."""
        return {}

    def interrupt_name(self, source: int) -> str:
        layer, number = divmod(source, 1 << LAYER_SHIFT)
        if layer == Layer.DEVICE:
            return self.device_name(number)
        names = SOFTIRQS if layer == Layer.SOFTIRQ else VECTORS
        return names[number] if number < len(names) else f"{Layer(layer).name.lower()}{number}"


@dataclass
class Context:
    """One run's shared state. `probes` and `losses` go into each window's health row."""

    host: Host
    probes: dict[str, tuple[ProbeState, str]]
    losses: Counter[tuple[str, str]] = field(default_factory=Counter)  # by probe and name in LOSSES
    core: Core = field(default_factory=Core)

    def active_probes(self) -> list[str]:
        return list(filter(self.is_active, self.probes))

    def is_active(self, probe: str) -> bool:
        return probe in self.probes and self.probes[probe][0] == ProbeState.ACTIVE


@dataclass(frozen=True)
class Stall:
    """Something that has taken long, and may still be going on. It can trigger a capture."""

    cause: str  # the trigger's name
    start: int  # monotonic ns
    ns: int  # so far
    name: str
    tid: int = 0
    peers: tuple[str, ...] = ()  # the addresses of other hosts whose detail is wanted too


class RowBuilder:
    """Turns what the core found into rows. Times in rows are UTC: add the window's clock offset.

    On a live host it is called on one thread that does not drain the rings, so it may wait for the keeper.
    """

    def detail(self, sliced: Slice) -> Iterable[Rows]:
        """Only for slices that are shipped, which a capture may ask for long afterwards."""
        return ()

    def close_window(self, window: ClosedWindow) -> Iterable[Rows]:
        """The window's summaries."""
        return ()

    def stalls(self, thresholds_ns: Mapping[str, int]) -> Iterable[Stall]:
        """The worst of late, oldest first, if past their cause's threshold. Repeating one does no harm."""
        return ()

    def poll(self) -> None:
        """On a live host, called about once a second."""


def detail_rows(builders: Iterable[RowBuilder], sliced: Slice) -> list[Rows]:
    return [rows for builder in builders for rows in builder.detail(sliced)]
