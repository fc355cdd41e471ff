"""A waker is reported where it runs, and the wake-up where it is finished."""

import numpy as np

from stallscope.collector.core.events import EVENT, Kind
from stallscope.collector.live.rings import Rings
from tests.collector.core.script import DISK, MS, Script

WAKER, SLEEPER = 10, 20


def wakers(script):
    events, records = script.array(), np.zeros((2, 128), EVENT)
    heads = np.bincount(events["cpu"])
    for cpu, count in enumerate(heads):
        records[cpu, :count] = events[events["cpu"] == cpu]
    records["cpu"] = 1
    accountant, collected = script.open()
    accountant.feed(Rings(records, heads, 0).drain(100 * MS).events)
    accountant.finish(100 * MS)
    assert collected.tables["health"][0]["events"] == np.count_nonzero(events["kind"] != Kind.WAKING)
    return [
        row["waker_name"] for row in collected.rows("sleeper", "thread_intervals") if row["began"] == "wakeup"
    ]


def test_each_wake_up_has_its_own_waker_and_no_other():
    script = Script()
    script.start(1, 0, WAKER, "waker")
    script.start(1, 1, SLEEPER, "sleeper")
    steps = [
        [(0, {"other": WAKER})],  # from another CPU
        [(1, {"ref": DISK})],  # on its own
        [],  # not reported
        [(0, {"other": WAKER}), (1, {"ref": DISK})],
        [],
    ]
    for number, wakings in enumerate(steps):
        time = 10 + 10 * number
        script.switch(time, 1, SLEEPER, 0, "S")
        for step, (cpu, fields) in enumerate(wakings, 1):
            script.add(time + step, cpu, Kind.WAKING, tid=SLEEPER, **fields)
        script.wake(time + 5, 1, SLEEPER)
        script.switch(time + 6, 1, 0, SLEEPER)
    assert wakers(script) == ["waker", "irq36", "", "irq36", ""]


def test_a_waker_whose_wake_up_was_lost_is_not_lent_to_the_next():
    script = Script()
    script.start(1, 0, WAKER, "waker")
    script.start(1, 1, SLEEPER, "sleeper")
    script.switch(10, 1, SLEEPER, 0, "S")
    script.add(11, 0, Kind.WAKING, tid=SLEEPER, other=WAKER)
    script.switch(12, 1, 0, SLEEPER)
    script.switch(20, 1, SLEEPER, 0, "S")
    script.wake(21, 1, SLEEPER, interrupt=DISK)
    assert wakers(script) == ["irq36"]
