"""Each host is one lane: thirty windows of ten seconds, with any change in windows 20 to 22."""

import random
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallscope.analysis.rds import gaps
from tests.analysis.rds.written import gappy, host, lane
from tests.analysis.synthetic import MS, T0, WINDOW, S, histogram, pick, stored

A, B = "10.0.0.1", "10.0.9.2"
US = 1000


def windows(usual, fault, **columns):
    def one(number):
        is_fault = 20 <= number <= 22
        lengths = [*usual, *fault] if is_fault else usual
        return lane(A, B, **gappy(*lengths), **(columns if is_fault else {}))

    return [one(number) for number in range(30)]


FAULTY = {
    "clean-fabric": windows([], [4 * MS] * 10),
    "far-peer": windows([2 * MS] * 900, [50 * MS] * 4),
    "one-long-each-window": windows([700 * US] * 50 + [25 * MS], [50 * MS] * 10),
    "one-longer-each-window": windows([700 * US] * 50 + [80 * MS], [50 * MS] * 10),
}
HEALTHY = {
    "always-so": windows([50 * MS] * 10, []),
    "twice": [*windows([], [])[:20], lane(A, B, **gappy(400 * MS, 400 * MS))],
    "too-little-in-all": windows([], [2 * MS] * 5),
    "busier": windows([2 * MS], [4 * MS] * 30, sent=500_000),
    "no-past": [lane(A, B, **gappy(*[50 * MS] * 10))] * 3,
    "older-collector": [lane(A, B)] * 30,
}
ALSO_SLOW = windows([], [40 * MS] * 200, delay_ns=400 * MS)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    cases = FAULTY | HEALTHY | {"also-slow": ALSO_SLOW}
    with stored(tmp_path_factory.mktemp("gaps"), [host(name, *its) for name, its in cases.items()]) as opened:
        yield opened


@pytest.mark.slow
def test_recurring_gaps_are_found_against_the_lanes_own_past(cli):
    report = cli.json("rds", "--stalls")
    assert sorted(pick(report["evidence"], "host", "kind")) == sorted(
        [*((name, "gaps") for name in FAULTY), ("also-slow", "slow")]
    )
    (row,) = (row for row in report["evidence"] if row["host"] == "far-peer")
    assert (row["start"][11:19], row["duration_ns"]) == ("03:03:20", 30 * S)
    assert row["summary"] == (
        "12 gaps of 41.9ms or more, 554ms in all, against 0 in its other 4.50min; "
        "the longest was 50.0ms, at 03:03:21.5"
    )


@pytest.mark.slow
def test_the_past_is_read_from_before_the_range_and_the_least_sum_can_be_lowered(cli):
    options = ("--since", "2026-03-01T03:03:20Z..2026-03-01T03:03:50Z", "--host", "too-little-in-all")
    assert cli.json("rds", "--stalls", *options)["findings"] == []
    assert pick(cli.json("rds", "--stalls", "--slower-than", "10ms", *options)["findings"], "kind") == [
        ("gaps",)
    ]


@pytest.mark.slow
def test_an_incident_needs_the_gaps_themselves_to_reach_the_threshold(cli):
    assert cli.json("incidents", "--host", "far-peer")["incidents"] == []
    (incident,) = cli.json("incidents", "--host", "one-long-each-window")["incidents"]
    assert (incident["relation"], incident["lost_ns"] // (100 * MS)) == ("rds", 13)


def lane_with(lengths_by_window):
    rows, total = [], Counter()
    for number, lengths in enumerate(lengths_by_window):
        found = {each["bucket"]: each["count"] for each in histogram(*lengths)}
        total.update(found)
        edges = {"start": T0 + number * WINDOW, "end": T0 + (number + 1) * WINDOW, "send_msg": 100}
        rows.append(edges | {"buckets": list(found), "counts": list(found.values())})
    return rows, gaps.Past(len(rows) * WINDOW, 100 * len(rows), total, [min(total)] * len(gaps.RANKS))


def test_gaps_that_come_by_chance_at_one_rate_seldom_make_a_burst():
    chance = random.Random(0)
    lanes = ([[int(chance.lognormvariate(16, 1)) for _ in range(10)] for _ in range(60)] for _ in range(200))
    assert sum(bool(gaps.bursts(*lane_with(each), 100 * MS)) for each in lanes) <= 1


@given(st.lists(st.tuples(st.integers(MS, S), st.integers(1, 60)), min_size=1, max_size=30))
def test_bursts_are_apart_and_count_each_gap_once(windows):
    rows, past = lane_with([[length] * count for length, count in windows])
    found = sorted(gaps.bursts(rows, past, 0), key=lambda burst: burst.start)
    assert all(first.end <= second.start for first, second in pairwise(found))
    for burst in found:
        long = [row for row in rows if row["buckets"][0] >= burst.bucket]
        assert burst.count == sum(row["counts"][0] for row in long if row in burst.windows)
        assert burst.count + burst.elsewhere == sum(row["counts"][0] for row in long)
