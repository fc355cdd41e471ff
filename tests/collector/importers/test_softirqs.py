"""Softirqs that PREEMPT_RT switches out."""

from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallscope.collector.core import accountant
from tests.collector.importers.support import US, Imported, line, switch, wake


def softirq(us, current, edge, vector=3):
    return line(us, current, f"softirq_{edge}: vec={vector}")


def figures(imported):
    """By name: the count, the total and the longest."""
    count, total, longest = Counter(), Counter(), Counter()
    for irq in (irq for row in imported.rows("cpu_windows") for irq in row["irqs"]):
        count[irq["name"]] += irq["count"]
        total[irq["name"]] += irq["total_ns"] // US
        longest[irq["name"]] = max(longest[irq["name"]], irq["max_ns"] // US)
    return {name: (count[name], total[name], longest[name]) for name in total}


BEGUN = [switch(0, 0, "R", 1), softirq(10, 1, "entry")]


@pytest.mark.parametrize("scale", [1, 100_000], ids=["one window", "many windows"])
def test_one_that_blocks_while_another_thread_runs_its_own(scale):
    steps = [
        (switch, 0, 0, "R", 1),
        (softirq, 10, 1, "entry"),
        (switch, 14, 1, "D", 2),
        (softirq, 20, 2, "entry", 1),
        (softirq, 22, 2, "exit", 1),
        (wake, 25, 2, 1),
        (switch, 30, 2, "S", 1),
        (softirq, 45, 1, "exit"),
        (switch, 50, 1, "S", 0),
    ]
    imported = Imported([make(us * scale, *rest) for make, us, *rest in steps])
    assert figures(imported) == {"NET_RX": (1, 19 * scale, 19 * scale), "TIMER": (1, 2 * scale, 2 * scale)}
    assert imported.thieves(1) == {"NET_RX": 19 * scale, "two": 5 * scale}
    assert imported.thieves(2) == {"TIMER": 2 * scale} and not imported.losses()


@pytest.mark.parametrize("later", [[], [softirq(90, 1, "entry", 1), softirq(92, 1, "exit", 1)]])
def test_one_whose_exit_is_missing_does_not_take_its_threads_later_runs(later):
    elsewhere = [softirq(20, 2, "entry", 1), softirq(22, 2, "exit", 1)]
    lines = [*BEGUN, switch(14, 1, "R", 2), *elsewhere, switch(30, 2, "S", 1), *later, switch(99, 1, "S", 0)]
    assert set(figures(Imported(lines))) == {"TIMER"}


def test_nothing_resumes_across_a_gap():
    lines = [*BEGUN, switch(14, 1, "R", 2), "CPU:0 [LOST 5 EVENTS]\n", switch(30, 2, "S", 1)]
    assert figures(Imported([*lines, softirq(90, 1, "exit")])) == {"NET_RX": (0, 4, 0)}


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from([0, 1, 7, 300_000]), st.booleans()), max_size=30),
    st.sampled_from([2, 1 << 14]),
)
def test_each_takes_the_time_that_its_thread_held_the_cpu(steps, slice_events):
    """Threads 1 and 2 take turns, and each runs the softirq of its own number."""
    lines, now, holder, inside, lengths = [switch(0, 0, "R", 1)], 0, 1, {}, {1: [], 2: []}

    def edge():
        lines.append(softirq(now, holder, "exit" if holder in inside else "entry", holder))
        if holder in inside:
            lengths[holder].append(inside.pop(holder))
        else:
            inside[holder] = 0

    for us, switches in [(1, False), *steps, *[(1, True)] * 2]:
        now += us
        if holder in inside:
            inside[holder] += us
        if not switches:
            edge()
            continue
        lines.append(switch(now, holder, "R", holder := 3 - holder))
    while inside:
        if holder in inside:
            edge()
        else:
            lines.append(switch(now, holder, "R", holder := 3 - holder))
    with patch.object(accountant, "SLICE_EVENTS", slice_events):
        found = figures(Imported(lines))
    named = {"TIMER": lengths[1], "NET_TX": lengths[2]}
    assert found == {
        name: (len(all_us), sum(all_us), max(all_us)) for name, all_us in named.items() if all_us
    }
