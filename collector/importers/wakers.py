"""Who or what caused an event. An interrupt is never taken for the task that it landed on."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.events import LAYER_SHIFT, Layer
from stallscope.collector.importers import records
from stallscope.collector.importers.latest import Latest
from stallscope.collector.importers.recorded import UNNAMED
from stallscope.collector.importers.records import IrqContext
from stallscope.collector.importers.survey import Survey
from stallscope.collector.row_builder import VECTORS
from stallscope.schemas.rows import Array

_TIMER = Layer.VECTOR << LAYER_SHIFT | VECTORS.index("local_timer")
_SOME_HARD_IRQ, _SOME_SOFTIRQ = (layer << LAYER_SHIFT | UNNAMED for layer in (Layer.VECTOR, Layer.SOFTIRQ))


class Wakers:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._inside = {layer: Latest(records.CPU_LIMIT) for layer in survey.layers}
        self._waking = Latest(records.TID_LIMIT)

    def of(self, block: Array, kind: Array, raced: Array) -> tuple[Array, Array]:
        """For each record: the task and the interrupt. Both are 0 if it is not known which it was.

        The switches that are `raced` complete a wake-up, and get its cause.
        """
        inside = {layer: self._running(layer, block, kind) for layer in Layer}
        hard = np.where(inside[Layer.DEVICE] > 0, inside[Layer.DEVICE], inside[Layer.VECTOR])
        soft, context = inside[Layer.SOFTIRQ], np.ascontiguousarray(block["context"])
        by_context = {
            IrqContext.UNKNOWN: np.where(hard > 0, hard, soft),
            IrqContext.TASK: 0,
            IrqContext.SOFTIRQ: np.where(soft > 0, soft, _SOME_SOFTIRQ),
            IrqContext.HARD_IRQ: np.where(hard > 0, hard, _SOME_HARD_IRQ),
        }
        interrupt = np.choose(context, [by_context[each] for each in IrqContext])
        known = (
            (context != IrqContext.UNKNOWN.value) | (kind == records.WAKEUP_NEW) | (kind == records.SET_PRIO)
        )
        known |= self._survey.knows_irq_context
        task = np.maximum(block["current"], 0) * (known & (interrupt == 0) & self._survey.trusts_current)
        self._trace_back(block, kind, (kind == records.WAKEUP) | raced, task, interrupt)
        return task, interrupt

    def _running(self, layer: Layer, block: Array, kind: Array) -> Array:
        if layer not in self._inside:
            return np.zeros(len(block), np.int64)
        source = np.ascontiguousarray(block["ref"])
        edge = ((kind == records.IRQ_ENTER) | (kind == records.IRQ_EXIT)) & (
            source >> LAYER_SHIFT == layer.value
        )
        writes = edge | (kind == records.SWITCH) | (kind == records.LOST)
        return self._inside[layer].exchange(block["cpu"], source * (kind == records.IRQ_ENTER), writes)

    def _trace_back(self, block: Array, kind: Array, wakeup: Array, task: Array, interrupt: Array) -> None:
        """sched_wakeup may run on the woken thread's CPU, in an IPI. Only sched_waking runs in the waker."""
        if self._survey.has(records.WAKING):
            rows = np.flatnonzero(wakeup | (kind == records.WAKING))
            cause = (interrupt[rows] << 32 | task[rows]) * ~wakeup[rows]
            earlier = self._waking.exchange(block["tid"][rows], cause)[wakeup[rows]]
            interrupt[wakeup], task[wakeup] = np.divmod(earlier, 1 << 32)
        else:
            maybe_ipi = (interrupt >> LAYER_SHIFT == Layer.VECTOR.value) & (interrupt != _TIMER)
            interrupt[wakeup & maybe_ipi & (block["cpu"] == block["arg"])] = 0
