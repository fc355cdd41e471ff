"""The workqueue probe."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from stallscope.collector.live.host import Clock
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.privileged.operations.workqueues import QUESTIONS
from stallscope.collector.privileged.spec import ProbeSpec, Program
from stallscope.collector.probes import Probe, Session, symbols
from stallscope.collector.probes.workqueues import events
from stallscope.collector.probes.workqueues.builder import Workqueues
from stallscope.collector.row_builder import RowBuilder
from stallscope.collector.settings import Settings
from stallscope.schemas.rows import Array, printable

# Last step first, so that no item is seen to reach one step and then miss the next.
_TRACEPOINTS = {
    "workqueue_execute_end": "on_work_end",
    "workqueue_execute_start": "on_work_start",
    "workqueue_activate_work": "on_work_activate",
    "workqueue_queue_work": "on_work_queue",
}
_FIELDS = {
    "WQ_WORK_DATA": ["work_struct.data"],
    "WQ_WORK_ENTRY": ["work_struct.entry"],
    "WQ_WORK_FUNCTION": ["work_struct.func"],
    "WQ_PWQ_POOL": ["pool_workqueue.pool"],
    "WQ_PWQ_QUEUE": ["pool_workqueue.wq"],
    "WQ_QUEUE_NAME": ["workqueue_struct.name"],
    "WQ_QUEUE_FLAGS": ["workqueue_struct.flags"],
    "WQ_POOL_CPU": ["worker_pool.cpu"],
    "WQ_POOL_ID": ["worker_pool.id"],
    "WQ_POOL_WORKERS": ["worker_pool.nr_workers"],
    "WQ_POOL_IDLE": ["worker_pool.nr_idle"],
    "WQ_POOL_ATTRS": ["worker_pool.attrs"],
    "WQ_ATTRS_NICE": ["workqueue_attrs.nice"],
    "WQ_WORKER_WORK": ["worker.current_work"],
    "WQ_WORKER_PWQ": ["worker.current_pwq"],
    "WQ_WORKER_RESCUES": ["worker.rescue_wq"],
    "WQ_TASK_KTHREAD": ["task_struct.worker_private", "task_struct.set_child_tid"],
    "WQ_KTHREAD_DATA": ["kthread.data"],
    "WQ_ITERATOR_POSITION": ["bpf_iter_meta.seq_num"],
}


class LiveSource(events.Source):
    """The kernel names its own functions, so neither kallsyms nor kptr_restrict matters."""

    answers = True

    def __init__(self, keeper: KeeperClient) -> None:
        self._keeper, self._clock = keeper, Clock()

    def now(self) -> int:
        return self._clock.now()

    def describe(self, sites: Sequence[int]) -> list[tuple[str, str]]:
        names = (printable(answer).partition("\t") for answer in self._ask([0] * len(sites), sites))
        # A function whose module has gone is printed as its address, which is not for storing.
        return [(queue, "" if function.startswith("0x") else function) for function, _, queue in names]

    def pending_until(self, works: Array, sites: Array) -> Array:
        return np.array([int(answer) for answer in self._ask(works.tolist(), sites.tolist())], np.int64)

    def _ask(self, works: Sequence[int], sites: Sequence[int]) -> list[bytes]:
        questions = list(zip(works, sites, strict=True))
        batches = (questions[first : first + QUESTIONS] for first in range(0, len(questions), QUESTIONS))
        return b"".join(self._keeper.call("workqueues.ask", batch) for batch in batches).split(b"\0")[:-1]


class WorkqueueProbe(Probe):
    name = "workqueues"
    purpose = "kernel work items and their workers"
    requires = ("sched",)

    def spec(self, settings: Settings) -> ProbeSpec:
        return self.make_spec(
            ["workqueues.bpf.c"],
            tracepoints=_TRACEPOINTS,
            programs=[
                Program(
                    function="on_work_module_free", kind="tracepoint", target="module_free", optional=True
                ),
                Program(function="answer_work_questions", kind="iterator", target="task"),
            ],
            symbols=symbols(_FIELDS),
            maps=["wq_questions", "wq_unanswered"],
            defines={**events.c_constants(), "WQ_QUESTIONS": QUESTIONS},
        )

    def start(self, session: Session) -> Sequence[RowBuilder]:
        return [Workqueues(session.context, LiveSource(session.keeper))]


PROBE = WorkqueueProbe()
