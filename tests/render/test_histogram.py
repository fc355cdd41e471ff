import io

import pytest

from stallscope.analysis.shared.result import Result
from stallscope.render.page import Page

BUCKETS = [{"from_ns": 1 << power, "to_ns": 2 << power, "count": power} for power in range(1, 8)]


def drawn(top, only=None):
    stream = io.StringIO()
    Page(Result(), stream, only, top=top).histogram("waits", "Waits", BUCKETS)
    title, _, *lines = stream.getvalue().splitlines()
    return title, [line.split()[:3] for line in lines]


def test_top_merges_rows_and_loses_no_count():
    title, rows = drawn(3)
    assert "merged" in title
    assert rows == [["2ns", "16ns", "6"], ["16ns", "128ns", "15"], ["128ns", "256ns", "7"]]


@pytest.mark.parametrize(("top", "only"), [(0, None), (7, None), (3, "waits")])
def test_it_is_whole_if_it_fits_or_is_asked_for(top, only):
    title, rows = drawn(top, only)
    assert (title, len(rows)) == ("Waits", len(BUCKETS))
