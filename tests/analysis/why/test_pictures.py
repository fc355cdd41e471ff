"""The page of a stall that a guest traced in detail."""

import re

import pytest

from tests.golden.transcripts import guests_store, ran

pytestmark = [pytest.mark.slow, pytest.mark.one_engine]  # the newest wrote its store

WHY = "why --host node1 --comm victim --since 2026-12-26T08:11:05..2026-12-26T08:11:08 --format html"


def test_the_chains_threads_are_drawn_and_their_detail_fills_the_picture(tmp_path):
    with guests_store(tmp_path) as store:
        page = ran(store, WHY)[0].decode()
    lanes = dict(re.findall(r'(?s)aria-label="What (\S+) did">(.*?)</svg>', page))
    assert list(lanes) == ["victim", "kworker/1:2", "rt-hog"]
    assert 'class="blocked"' in lanes["victim"] and 'class="blocked"' not in lanes["rt-hog"]
    # The victim lived for 1.56 s of the window's ten.
    (length,) = re.findall(r"</span><span>([0-9.]+)s</span><span>", page)
    assert 1.56 < float(length) < 2.5
