import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallscope.collector.privileged.inspection.permission import may_inspect
from stallscope.collector.probes.waits.endpoints import spread_over
from stallscope.collector.probes.waits.lookups import parse_path, parse_text
from stallscope.collector.settings import Settings
from stallscope.common.errors import UsageError
from stallscope.schemas.histogram import BUCKETS
from stallscope.schemas.rows import printable

PARTS = st.lists(
    st.binary(min_size=1, max_size=20).filter(lambda part: not {0, ord("/")} & set(part)), min_size=1
)


@given(PARTS, st.booleans(), st.binary(max_size=20))
def test_a_path_is_its_parts_from_the_root_whatever_lay_there_before(parts, whole, stale):
    kept = b"".join(part + b"\0" for part in [*reversed(parts), *[b"/"] * whole]) + b"\0" + stale
    assert parse_path(kept) == printable(b"/".join([b"" if whole else b"...", *parts]))


@given(st.binary(max_size=40))
def test_any_bytes_give_text(raw):
    assert "\0" not in parse_path(raw) + parse_text(raw)


def test_an_abstract_socket_is_written_as_ss_writes_it():
    assert [parse_text(raw) for raw in (b"\0bus\0\0", b"/run/bus\0old", b"\0\0")] == ["@bus", "/run/bus", ""]


@given(st.dictionaries(st.integers(40, 167), st.integers(1, 10**6)), st.integers(0, 10**9))
def test_untimed_requests_are_all_counted_and_none_as_long(timed, untimed):
    counts = np.zeros(BUCKETS, np.int64)
    counts[list(timed)] = list(timed.values())
    shares = spread_over(counts, untimed)
    assert shares.sum() == untimed and shares.min() >= 0
    assert not shares[96:].any()  # from 17 ms


def test_inspect_allows_a_process_with_its_descendants_or_a_cgroup_and_nothing_else():
    me, parent = os.getpid(), os.getppid()
    with open("/proc/self/cgroup") as lines:
        cgroup = lines.readline().rstrip("\n").split(":", 2)[2]
    allowed = [may_inspect(who, me) for who in ("all", f"pid:{me}", f"pid:{parent}", cgroup)]
    refused = [may_inspect(who, parent) for who in ("off", f"pid:{me}", "no-such.service")]
    assert (allowed, refused) == ([True] * 4, [False] * 3)
    assert not may_inspect(f"pid:{me}", 2**22 + 1)


@pytest.mark.parametrize("who", ["", "pid:", "pid:0", "pid:-1", "pid:x", "1234", " all"])
def test_an_inspect_that_names_nobody_is_refused(who):
    with pytest.raises(UsageError, match="names nobody"):
        Settings("host", inspect=who)
