"""A trace as the host and probes that the pipeline expects, saying what it did and did not record."""

from __future__ import annotations

from stallscope.collector.core.events import LAYER_SHIFT, Layer
from stallscope.collector.importers import records
from stallscope.collector.importers.completeness import Completeness
from stallscope.collector.importers.survey import Survey
from stallscope.collector.probes import all_probes
from stallscope.collector.row_builder import Host
from stallscope.schemas.tables.health import TRACE_LACKS, ProbeState

# A line's flags can say that an interrupt was running without saying which.
UNNAMED = (1 << LAYER_SHIFT) - 1
_SUBJECTS = {"sched": "switches", "irq": "interrupts", "workqueues": "work items"}
# The probes whose events a trace has, and what each of them lacks.
ActiveProbes = dict[str, list[str]]


class TraceHost(Host):
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self.source = survey.source
        self.kernel, self.machine = survey.header.get("os release", ""), survey.header.get("arch", "")
        self.records_migrations = survey.has(records.MIGRATE)

    def online_cpus(self) -> list[int]:
        return sorted(self._survey.cpus)

    def device_name(self, irq: int) -> str:
        handlers = self._survey.handlers.get(Layer.DEVICE << LAYER_SHIFT | irq, ())
        return ",".join(sorted(handlers)) or super().device_name(irq)

    def interrupt_name(self, source: int) -> str:
        return "?" if source & UNNAMED == UNNAMED else super().interrupt_name(source)


def probe_states(active: ActiveProbes) -> dict[str, tuple[ProbeState, str]]:
    probes = {
        probe.name: (ProbeState.OFF, "the imported trace has none of its events") for probe in all_probes()
    }
    for name, lacks in active.items():
        probes[name] = (ProbeState.ACTIVE, TRACE_LACKS + ", ".join(lacks) if lacks else "")
    return probes


def active_probes(survey: Survey, completeness: Completeness) -> ActiveProbes:
    active = {}
    if survey.switches:
        woken = survey.has(records.WAKING, records.WAKEUP)
        active["sched"] = completeness.lacks() + _missing(
            {
                "wake-ups (so the time from falling asleep to running again is unknown)": woken,
                "wakers": not woken
                or survey.source == "ktr"
                or (survey.knows_irq_context and survey.trusts_current),
                "migrations": survey.has(records.MIGRATE)
                or (len(survey.cpus) == 1 and not completeness.cpus_missing),
                "process ids": survey.has_pids and survey.trusts_current,
                "system calls": False,
                "cgroups": False,
                "quota throttling": False,
                "threads that had no event": False,
            }
        )
        if survey.has(records.SET_PRIO):
            active["priorities"] = []
    if layers := survey.layers:
        active["irq"] = _missing(
            {
                "device interrupts": Layer.DEVICE in layers,
                "softirqs": Layer.SOFTIRQ in layers,
                "timer interrupts and IPIs": survey.sees_timer,
            }
        )
    if survey.has(records.WORK_START) and survey.has(records.WORK_END):
        active["workqueues"] = _missing(
            {
                "when items were queued": survey.has(records.WORK_QUEUE),
                "items' addresses (so only some waits are known)": not survey.hides_work,
                "the pools' worker counts": False,
            }
        )
    return active


def not_recorded(active: ActiveProbes) -> list[str]:
    lacks = [", ".join(active[probe.name]) for probe in all_probes() if active.get(probe.name)]
    return [what for probe, what in _SUBJECTS.items() if probe not in active] + lacks


def _missing(recorded: dict[str, bool]) -> list[str]:
    return [what for what, is_recorded in recorded.items() if not is_recorded]
