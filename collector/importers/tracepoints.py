"""What the words in Linux's tracepoints stand for. `native/` reads the text around them."""

from __future__ import annotations

from collections.abc import Callable

from stallscope.collector.core.events import LAYER_SHIFT, Layer
from stallscope.collector.importers import records
from stallscope.collector.importers.instances import Instances
from stallscope.collector.importers.records import Names
from stallscope.collector.importers.task_states import state_code
from stallscope.collector.row_builder import SOFTIRQS, VECTORS

_NOT_KNOWN = -1
_SOFTIRQ_NUMBERS = {name.encode(): number for number, name in enumerate(SOFTIRQS)}


def _edges(name: str, layer: Layer, number: int = 0) -> dict[bytes, int]:
    source = (layer << LAYER_SHIFT | number) << 8
    return {
        f"{name}_entry".encode(): source | records.IRQ_ENTER,
        f"{name}_exit".encode(): source | records.IRQ_EXIT,
    }


# The kind of record, and above its eight bits as much of an interrupt's source as the name gives.
_EVENTS = {
    b"sched_switch": records.SWITCH,
    b"sched_waking": records.WAKING,
    b"sched_wakeup": records.WAKEUP,
    b"sched_wakeup_new": records.WAKEUP_NEW,
    b"sched_migrate_task": records.MIGRATE,
    b"task_newtask": records.NEW_TASK,
    b"sched_process_fork": records.FORK,
    b"task_rename": records.RENAME,
    b"sched_process_exec": records.EXEC,
    b"sched_pi_setprio": records.SET_PRIO,
    b"workqueue_queue_work": records.WORK_QUEUE,
    b"workqueue_activate_work": records.WORK_ACTIVATE,
    b"workqueue_execute_start": records.WORK_START,
    b"workqueue_execute_end": records.WORK_END,
    **_edges("irq_handler", Layer.DEVICE),
    **_edges("softirq", Layer.SOFTIRQ),
}
for _number, _vector in enumerate(VECTORS):
    _EVENTS |= _edges(_vector, Layer.VECTOR, _number)


def _state(text: bytes, from_plugin: bool = False) -> int:
    return _NOT_KNOWN if (code := state_code(text, from_plugin)) is None else code


def vocabulary(names: Names, instances: Instances) -> tuple[Callable[[bytes], int], ...]:
    """A function for each `enum topic` of native/words.h."""
    return (
        names.__getitem__,
        lambda event: _EVENTS.get(event, records.SKIPPED),
        _state,
        lambda state: _state(state, from_plugin=True),
        lambda action: _SOFTIRQ_NUMBERS.get(action, _NOT_KNOWN),
        instances.number,
    )
