"""From written-out events to rows of stacks."""

import random
from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallscope.collector.core import accountant
from stallscope.collector.core.events import Kind, TaskState
from stallscope.collector.probes.sched.probe import row_builders
from stallscope.collector.probes.stacks import catalog
from stallscope.collector.probes.stacks.catalog import ID_MARK, KEPT_STACKS, OVER_RATE
from stallscope.collector.probes.stacks.summary import StackSummary
from tests.collector.core.schedules import Scheduler
from tests.collector.core.script import MS, Script

FSYNC = 74
TRACER = ["bpf_prog_1f_on_switch+0x8", "bpf_trace_run4+0x9", "__traceiter_sched_switch+0x3"]
DISK = ["__schedule+0x10", "io_schedule+0x20", "ext4_sync_file.isra.0+0x30 [ext4]"]
NAP = ["__schedule+0x10", "do_nanosleep+0x5"]
A, B = ID_MARK | 1, ID_MARK | 2


class Keeper:
    def __init__(self, stacks=None, sightings=()):
        self.known = {A: TRACER + DISK, B: TRACER + NAP} if stacks is None else stacks
        self.sightings = list(sightings)

    def issued(self):
        return 0

    def stacks(self, ids):
        return [self.known.get(stack_id, []) for stack_id in ids]

    def blocked(self, first_tid, most):
        return self.sightings


def account(script, end, keeper=None, **options):
    def with_stacks(context):
        script.polled.append(StackSummary(context, keeper or Keeper()))
        return [*row_builders(context), *script.polled]

    with patch("tests.collector.core.script.row_builders", with_stacks):
        return script.account(end, **options)


def away(script, ref, state, leaves, woken=None, back=None):
    script.add(leaves, 0, Kind.SWITCH, tid=1, flags=TaskState[state], arg=FSYNC, ref=ref)
    if woken:
        script.wake(woken, 0, 1)
    if back:
        script.switch(back, 0, 0, 1)


@pytest.fixture
def script():
    script = Script()
    script.start(0, 0, 1, "app")
    return script


def totals(collected):
    """Each row's window, state, reason, count, and its blocked, sleep and wait in ms."""
    return sorted(
        (
            *(row["time"] // MS, row["state"], row["reason"], row["count"]),
            *(row[f"{part}_ns"] / MS for part in ("blocked", "sleep", "wait")),
        )
        for row in collected.rows("app", "stack_windows")
    )


def test_blocking_and_preemption_in_one_stack_are_told_apart(script):
    away(script, A, "D", 10, woken=30, back=33)
    away(script, A, "R", 40, back=45)
    away(script, 0, "S", 50, woken=60, back=61)
    collected = account(script, 100)
    assert totals(collected) == [
        (0, "blocked", "block I/O", 1, 20, 0, 3),
        (0, "preempted", "preempted", 1, 0, 0, 5),
    ]
    row = collected.rows("app", "stack_windows")[0]
    assert row["frames"] == "__schedule;io_schedule;ext4_sync_file"
    assert (row["sites"], row["syscall"], row["longest_ns"]) == (";".join(DISK), "fsync", 23 * MS)


@pytest.mark.parametrize("state", "DS")
def test_a_long_absence_counts_once_and_shows_in_every_window(script, state):
    away(script, A, state, 50, woken=320, back=321)
    rows = totals(account(script, 400, window_ms=100))
    assert [(row[0], row[3], sum(row[4:])) for row in rows] == [
        (0, 1, 50),
        (100, 0, 100),
        (200, 0, 100),
        (300, 0, 21),
    ]


def test_time_without_a_stack_is_kept_and_says_why(script):
    away(script, OVER_RATE, "D", 10, woken=11, back=11)
    away(script, ID_MARK | 9, "D", 20, woken=22, back=22)
    away(script, 0, "D", 30, woken=33, back=33)
    collected = account(script, 100)
    assert {row[2]: row[4] for row in totals(collected)} == {
        "no stack: rate cap": 1,
        "no stack: not stored": 2,
        "no stack: not in --stacks": 3,
    }
    assert collected.losses() == {"stack_rate": 1, "stack_store": 1}


def test_ids_that_share_a_place_keep_their_own_stacks(script):
    for number, ref in enumerate([A, A + KEPT_STACKS, A, A + KEPT_STACKS]):
        away(script, ref, "D", 50 * number + 1, woken=50 * number + 2 + number, back=50 * number + 2 + number)
    collected = account(script, 200, Keeper({A: DISK, A + KEPT_STACKS: NAP}), window_ms=100)
    assert [(row[2], row[4]) for row in totals(collected)] == [
        ("block I/O", 1),
        ("timer", 2),
        ("block I/O", 3),
        ("timer", 4),
    ]


def test_a_stack_keeps_its_id_at_other_offsets_and_in_another_build(script):
    away(script, A, "D", 10, woken=11, back=11)
    away(script, B, "D", 20, woken=21, back=21)
    rebuilt = ["__schedule+0x99", "io_schedule+0x1", "ext4_sync_file+0x2"]
    first, second = account(script, 50, Keeper({A: DISK, B: rebuilt})).rows("app", "stack_windows")
    assert first["stack"] == second["stack"] == 0xB7E489FF0355AB51  # stored rows depend on this very hash
    assert first["variant"] != second["variant"]


def test_a_stack_read_during_one_block_is_not_lent_to_another(script):
    away(script, OVER_RATE, "D", 10, woken=20, back=20)
    away(script, OVER_RATE, "D", 30, woken=60, back=60)
    away(script, OVER_RATE, "D", 70, woken=71, back=71)
    keeper = Keeper(sightings=[([1, 40 * MS, 41 * MS], DISK)])
    assert [row[2:5] for row in totals(account(script, 100, keeper))] == [
        ("block I/O", 1, 30),
        ("no stack: rate cap", 2, 11),
    ]


def test_no_time_is_put_down_to_a_stack_across_lost_events(script):
    away(script, A, "D", 10, woken=80, back=90)
    script.gaps.append((1, 30, 40))
    assert totals(account(script, 100)) == [(0, "blocked", "block I/O", 1, 20, 0, 0)]


def test_a_stack_that_is_too_deep_says_so(script):
    away(script, A, "D", 10)
    deep = TRACER + ["again+0x1"] * (catalog.DEPTH - len(TRACER))
    (row,) = account(script, 20, Keeper({A: deep})).rows("app", "stack_windows")
    assert row["frames"].endswith("again;[truncated]")


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.sampled_from([7, 10_000]), st.sampled_from([12, 8192]))
def test_rows_agree_with_the_schedulers_on_random_schedules(seed, slice_events, most_stacks):
    scheduler, chance = Scheduler(seed, 2, 8), random.Random(seed)
    script = scheduler.run(150, ties=False)
    keeper = Keeper({ID_MARK | n: [f"f{n}+0x1"] for n in range(20)})
    expected = {}  # the frames of each switch that took a stack
    for event in script.events:
        if event["kind"] == Kind.SWITCH and event["tid"] and event["flags"] != TaskState.X:
            number = chance.randrange(20)
            event["ref"], expected[int(event["time"][0])] = ID_MARK | number, f"f{number}"
    with (
        patch.object(accountant, "SLICE_EVENTS", slice_events),
        patch.object(catalog, "MOST_STACKS", most_stacks),
    ):
        tables = account(script, scheduler.time + 5, keeper, window_ms=100).tables

    def summed(table, column):
        sums = Counter()
        for row in tables[table]:
            sums[row["thread"], row["time"]] += row[column]
        return +sums

    assert summed("stack_windows", "blocked_ns") == summed("thread_windows", "blocked_ns")
    assert summed("stack_windows", "count").total() == len(expected)
    intervals = {(row["thread"], row["time"]): row for row in tables["thread_intervals"]}
    for piece in tables["stack_intervals"]:
        assert piece["duration_ns"] == intervals[piece["thread"], piece["time"]]["duration_ns"]
        frames = expected[piece["time"] - piece["earlier_ns"]]
        assert piece["frames"] == frames or (piece["reason"], most_stacks) == ("no stack: not stored", 12)
