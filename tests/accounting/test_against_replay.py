import random
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stallscope.collector.accounting import accountant, thefts
from stallscope.collector.events import Kind
from stallscope.collector.summaries import thieves
from stallscope.schemas.histogram import bucket_of
from tests.accounting.replay import Replay
from tests.accounting.schedules import Scheduler
from tests.accounting.script import MS, PARTS

WINDOW_MS = 100
schedules = st.tuples(st.integers(0, 2**32), st.integers(1, 4), st.integers(2, 24), st.booleans())


def make(schedule, steps=220, **options):
    seed, cpus, threads, ties = schedule
    scheduler = Scheduler(seed, cpus, threads, **options)
    return scheduler.run(steps, ties), scheduler.time + 5, random.Random(seed)


def account_in_pieces(script, events, end, chance, gaps=(), **limits):
    """Fed in random batches, some ahead of the watermark, and cut into slices of a random size."""
    with ExitStack() as stack:
        stack.enter_context(patch.object(accountant, "SLICE_EVENTS", chance.choice((7, 40, 10_000))))
        for name, value in limits.items():
            stack.enter_context(patch.object(thefts if name == "EXACT_PAIRS" else thieves, name, value))
        feeder, collected = script.open(WINDOW_MS)
        for gap in gaps:
            feeder.lose(*gap)
        fed = 0
        for watermark in sorted(chance.randrange(end * MS) for _ in range(chance.randrange(8))):
            upto = max(fed, np.searchsorted(events["time"], watermark) + chance.randrange(5))
            feeder.feed(events[fed:upto])
            fed = upto
            feeder.advance(watermark, all_the_way=chance.random() < 0.5)
        feeder.feed(events[fed:])
        feeder.finish(end * MS)
    return collected


def keyed(collected):
    for row in collected.tables["thread_windows"]:
        yield (row["comm"], row["time"] // (WINDOW_MS * MS)), row


def parts_with_implied_sleep(collected, end):
    parts = Counter({(*key, part): row[f"{part}_ns"] for key, row in keyed(collected) for part in PARTS})
    has_row = {key for key, _ in keyed(collected)}
    lives = {row["comm"]: row for row in collected.tables["thread_lives"]}
    for name, life in lives.items():
        exited = end * MS if life["exited_after_ns"] is None else life["time"] + life["exited_after_ns"]
        for window in collected.tables["health"]:
            key = name, window["time"] // (WINDOW_MS * MS)
            if key not in has_row and life["observed_from"] <= window["time"] < exited:
                parts[*key, "sleep"] += window["window_ns"]
    return +parts


def check_sums(collected):
    for _, row in keyed(collected):
        assert sum(thief["ns"] for thief in row["thieves"]) == row["wait_ns"] + row["irq_ns"]
        assert sum(irq["total_ns"] for irq in row["irqs"]) == row["irq_ns"]
        assert sum(sleep["sleep_ns"] for sleep in row["sleeps"]) == row["sleep_ns"]
        assert sum(sleep["blocked_ns"] for sleep in row["sleeps"]) == row["blocked_ns"]
        assert sum(row[f"{part}_ns"] for part in PARTS) <= row["window_ns"]
    for row in collected.tables["cpu_windows"]:
        assert row["task_ns"] + row["idle_ns"] + row["irq_ns"] + row["unknown_ns"] == row["window_ns"]
    in_detail, in_summary = Counter(), Counter()
    for row in collected.tables["thread_intervals"]:
        in_detail[row["thread"], row["state"]] += row["duration_ns"] - row["irq_ns"]
        in_detail[row["thread"], "irq"] += row["irq_ns"]
    for _, row in keyed(collected):
        in_summary.update({(row["thread"], part): row[f"{part}_ns"] for part in PARTS})
    assert +in_detail == +in_summary


def stolen(collected, field="ns"):
    found = Counter()
    for key, row in keyed(collected):
        for thief in row["thieves"]:
            found[*key, thief["name"] if thief["kind"] in ("task", "irq", "softirq") else thief["kind"]] += (
                thief[field]
            )
    return found


@settings(max_examples=60)
@given(schedules)
def test_every_figure_matches_a_plain_replay(schedule):
    script, end, chance = make(schedule)
    events = script.array()
    truth = Replay(WINDOW_MS).run(events, end)
    collected = account_in_pieces(script, events, end, chance, TOP_THREADS=1000)

    assert collected.losses() == {}
    assert parts_with_implied_sleep(collected, end) == truth.parts
    assert stolen(collected) == truth.thefts
    check_sums(collected)
    counts = Counter(
        {(*key, name): row[name] for key, row in keyed(collected) for name in ("switches", "migrations")}
    )
    assert +counts == truth.counts
    for key, row in keyed(collected):
        assert row["longest_wait_ns"] == truth.longest_wait[key]

    histograms, expected = Counter(), Counter()
    for (name, _), row in keyed(collected):
        for which in ("on_cpu", "off_cpu", "waits"):
            histograms.update({(name, which, bar["bucket"]): bar["count"] for bar in row[which]})
    for (name, which, ms), count in truth.stays.items():
        expected[name, which, int(bucket_of(np.array([ms * MS]))[0])] += count
    assert histograms == expected

    handled = Counter()
    for row in collected.tables["cpu_windows"]:
        handled.update({(row["cpu"], irq["name"]): irq["count"] for irq in row["irqs"]})
    assert +handled == +truth.handled


@settings(max_examples=25)
@given(schedules)
def test_counts_of_thefts_do_not_depend_on_where_slices_are_cut(schedule):
    script, end, chance = make((*schedule[:3], False))
    with patch.object(thieves, "TOP_THREADS", 1000):
        whole = script.account(end, window_ms=WINDOW_MS)
    pieces = account_in_pieces(script, script.array(), end, chance, TOP_THREADS=1000)
    assert stolen(pieces, "count") == stolen(whole, "count")


@settings(max_examples=30)
@given(schedules)
def test_folding_and_crowds_keep_sums_and_the_own_process_exact(schedule):
    script, end, chance = make((schedule[0], 1, 60, schedule[3]), steps=400)
    events = script.array()
    truth = Replay(WINDOW_MS).run(events, end)
    limits = {
        "EXACT_PAIRS": chance.choice((0, 30)),
        "TOP_THREADS": 2,
        "TOP_GROUPS": 2,
        "_FOLD_EARLY_ABOVE": 20,
        "_PAIRS_FOR_EACH_THREAD": 0,
    }
    with patch.object(thefts.crowds, "NAMED", 1):
        collected = account_in_pieces(script, events, end, chance, **limits)

    check_sums(collected)
    pids = {row["comm"]: row["pid"] for _, row in keyed(collected)}
    own = Counter()
    for (victim, window, thief), ns in truth.thefts.items():
        own[victim, window] += ns * (pids.get(thief) == pids[victim])
    for key, row in keyed(collected):
        assert sum(thief["ns"] for thief in row["thieves"] if thief["pid"] == row["pid"]) == own[key]
        assert sum(thief["thread"] > 0 for thief in row["thieves"]) <= 2
    for key, ns in stolen(collected).items():
        assert key[2] == "other" or ns <= truth.thefts[key]


@settings(max_examples=40)
@given(schedules)
def test_a_ring_overflow_makes_time_unknown_and_never_wrong(schedule):
    script, end, chance = make((*schedule[:3], False), wakes_running=False)  # as the probe reports them
    events = script.array()
    cpu, start = chance.randrange(schedule[1]), chance.randrange(1, end)
    stop = start + chance.randrange(1, 60)
    lost = (events["cpu"] == cpu) & (events["time"] >= start * MS) & (events["time"] < stop * MS)
    # Names and quotas stay, so that threads can be matched with the truth's.
    lost &= ~np.isin(events["kind"], (Kind.IDENTITY, Kind.NAME, Kind.THROTTLE))
    truth = Replay(WINDOW_MS).run(events, end)
    collected = account_in_pieces(script, events[~lost], end, chance, [(cpu, start * MS, stop * MS)])

    check_sums(collected)
    for key, row in keyed(collected):
        assert row["run_ns"] + row["irq_ns"] <= truth.parts[*key, "run"] + truth.parts[*key, "irq"]
        for part in ("wait", "blocked", "sleep"):
            assert row[f"{part}_ns"] <= truth.parts[*key, part]


@settings(max_examples=40)
@given(schedules)
def test_sums_hold_whichever_events_the_kernel_does_not_report(schedule):
    script, end, chance = make(schedule)
    events = script.array()
    reported = np.array([chance.random() > 0.1 for _ in events])
    check_sums(account_in_pieces(script, events[reported], end, chance))
