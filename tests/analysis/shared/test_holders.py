import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stallscope.analysis.shared.holders import NONE, cpu_holders

SPANS = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 15)), max_size=12, unique_by=lambda s: s[0])


def edges(spans):
    start, length = np.array(spans, np.int64).reshape(-1, 2).T
    return start, start + length


def latest_covering(spans, time):
    covering = [index for index, (start, length) in enumerate(spans) if start <= time < start + length]
    return max(covering, key=lambda index: spans[index][0], default=NONE)


@given(SPANS, SPANS, SPANS, st.sets(st.integers(0, 11)), st.sets(st.integers(0, 11)))
def test_every_moment_goes_to_what_began_last(known, runs, irqs, soft, ksoftirqd):
    held = cpu_holders(edges(known), edges(runs), edges(irqs), np.array([*soft]), np.array([*ksoftirqd]))
    found = {time: rest for start, end, *rest in zip(*held, strict=True) for time in range(start, end)}
    for time in range(56):
        run, interrupt = latest_covering(runs, time), latest_covering(irqs, time)
        handlers = [NONE, interrupt] if interrupt in soft and run in ksoftirqd else [interrupt, NONE]
        is_known = run != NONE or latest_covering(known, time) != NONE
        assert found.get(time, [False, NONE, NONE, NONE]) == [is_known, run, *handlers]
