"""What `prev_state` means. As a number, that depends on the kernel.

Since Linux 4.14 the tracepoint has its own bits: S 1, D 2, T 4, t 8, X 16, Z 32, P 64, I 128, preempted 256.
Before, it gave the task's raw state: dead 64, wake-on-kill 128, parked 512, no load 1024, and for
preempted the first unused bit, which moved from 512 to 4096. Only 64 and 512 can be read both ways, and
the other values in a trace say which kernel wrote it.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from stallscope.collector.core.events import TaskState
from stallscope.schemas.rows import Array

# Codes beyond TaskState: the two in doubt, and states whose spelling settles the doubt.
_PARKED_OR_DEAD, _PREEMPTED_OR_PARKED, _NEW_PREEMPTED, _NEW_IDLE, _NEW_DEAD, _OLD_PREEMPTED = range(8, 14)
_WHOLE_VALUES = {
    0: TaskState.R,
    16: _NEW_DEAD,
    32: _NEW_DEAD,
    64: _PARKED_OR_DEAD,
    128: _NEW_IDLE,
    256: _NEW_PREEMPTED,
    512: _PREEMPTED_OR_PARKED,
    1024: _OLD_PREEMPTED,
    2048: _OLD_PREEMPTED,
    4096: _OLD_PREEMPTED,
}
_BITS = ((64, TaskState.X), (1, TaskState.S), (1024, TaskState.I), (2, TaskState.D), (4, TaskState.T))
_LETTERS: dict[bytes, int] = {
    b"R": TaskState.R,
    b"S": TaskState.S,
    b"D": TaskState.D,
    b"I": _NEW_IDLE,
    b"T": TaskState.T,
    b"t": TaskState.TRACED,
    b"P": TaskState.P,
    b"X": _NEW_DEAD,
    b"Z": _NEW_DEAD,
    b"x": TaskState.X,
}
# trace-cmd's plugin spells the bits with letters of its own, which need not be the kernel's.
_PLUGIN_LETTERS = {**_LETTERS, b"x": _PARKED_OR_DEAD, b"P": _PARKED_OR_DEAD, b"W": _NEW_IDLE}
# Before 4.14 these qualify a state, and give one only where no other letter does: wake-on-kill, no load, and
# being woken, which is sleep until the wake-up's own event.
_QUALIFIERS = {b"N": TaskState.I, b"K": TaskState.D, b"W": TaskState.S}


def state_code(text: bytes, from_plugin: bool = False) -> int | None:
    if text.isdigit():
        value = int(text)
        if value in _WHOLE_VALUES:
            return _WHOLE_VALUES[value]
        return next((state for bit, state in (*_BITS, (8, TaskState.TRACED)) if value & bit), None)
    if text.endswith(b"+"):
        return TaskState.R
    letters = text.split(b"|")
    if b"D" in letters:
        return TaskState.I if b"N" in letters or b"I" in letters else TaskState.D
    table = _PLUGIN_LETTERS if from_plugin else _LETTERS
    states = [table[letter] for letter in letters if letter in table]
    states += [state for letter, state in _QUALIFIERS.items() if letter in letters]
    return states[0] if states else None


def state_table(seen: Collection[int]) -> Array:
    """The TaskState of each code, in a trace that has these."""
    new = any(code in seen for code in (_NEW_PREEMPTED, _NEW_IDLE, _NEW_DEAD))
    table = np.arange(256, dtype=np.uint8)
    table[_PARKED_OR_DEAD] = TaskState.P if new else TaskState.X
    table[_PREEMPTED_OR_PARKED] = TaskState.P if _OLD_PREEMPTED in seen else TaskState.R
    table[[_NEW_PREEMPTED, _OLD_PREEMPTED]] = TaskState.R
    table[_NEW_IDLE], table[_NEW_DEAD] = TaskState.I, TaskState.X
    return table
