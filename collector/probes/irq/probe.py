"""The interrupt probe. Its events go through the core's accounting, so it has no row builder."""

from __future__ import annotations

from stallscope.collector.privileged.spec import ProbeSpec, Program
from stallscope.collector.probes import Probe
from stallscope.collector.row_builder import VECTORS
from stallscope.collector.settings import Settings

# Exits first, so that no entry is ever seen without its exit.
_TRACEPOINTS = {
    "softirq_exit": "on_softirq_exit",
    "irq_handler_exit": "on_irq_exit",
    "softirq_entry": "on_softirq_entry",
    "irq_handler_entry": "on_irq_entry",
}


class IrqProbe(Probe):
    name = "irq"
    purpose = "hard IRQs, softirqs, timers and IPIs"
    requires = ("sched",)

    def spec(self, settings: Settings) -> ProbeSpec:
        # Other architectures have no vectors: their timers and IPIs are ordinary interrupts.
        vectors = [
            Program(
                function=f"on_vector_{edge}",
                kind="tracepoint",
                target=f"{name}_{edge}",
                optional=True,
                constant=number,
            )
            for number, name in enumerate(VECTORS)
            for edge in ("exit", "entry")
        ]
        return self.make_spec(["irq.bpf.c"], tracepoints=_TRACEPOINTS, programs=vectors)


PROBE = IrqProbe()
