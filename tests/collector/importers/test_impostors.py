"""Softirqs in ksoftirqd are its own work. In a user's thread of that name they are stolen time."""

import pytest

from tests.collector.importers.support import NAMES, Imported, line, switch


def with_a_softirq(name="ksoftirqd/0", last_state="S"):
    names = {**NAMES, 1: name}
    return [
        switch(100, 0, "R", 1, names=names),
        line(110, 1, "softirq_entry: vec=3"),
        line(140, 1, "softirq_exit: vec=3"),
        switch(150, 1, last_state, 0, names=names),
    ]


def ran_before(name, state, cpu):
    names = {**NAMES, 1: name}
    return [switch(0, 0, "R", 1, cpu, names=names), switch(10, 1, state, 0, cpu, names=names)]


def in_process(pid):
    return [text.replace("-1       [", f"-1 ({pid:7}) [") for text in with_a_softirq()]


KERNELS = {
    "nothing else shows": with_a_softirq(),
    "a process of its own": in_process(1),
    "born for a new CPU": [*ran_before("kthreadd", "D", 1), *with_a_softirq()],
    "parked on another CPU": [*ran_before("ksoftirqd/0", "P", 1), *with_a_softirq()],
}
USERS = {
    "another CPU's name": with_a_softirq("ksoftirqd/1"),
    "no CPU's name": with_a_softirq("ksoftirqd/x"),
    "on another CPU earlier": [*ran_before("ksoftirqd/0", "S", 1), *with_a_softirq()],
    "renamed": [*ran_before("python", "S", 0), *with_a_softirq()],
    "execs": [*with_a_softirq(), line(160, 1, "sched_process_exec: filename=/bin/sh pid=1 old_pid=1")],
    "exits": with_a_softirq(last_state="X"),
    "a thread of a process": in_process(7),
}


@pytest.mark.parametrize("case", KERNELS)
def test_a_thread_that_fits_is_the_kernels(case):
    assert Imported(KERNELS[case]).thieves(1) == {}


@pytest.mark.parametrize("case", USERS)
def test_a_thread_that_the_trace_refutes_is_not(case):
    assert Imported(USERS[case]).thieves(1) == {"NET_RX": 30}
