"""The real accounting, driven only through `Accountant`, must give exactly the windows that `Replay` does.

REPLAY_ROUNDS=50 runs fifty times as many schedules.
"""

import os
import random

import numpy as np
import pytest

from stallscope.collector.core.events import PAYLOAD, Kind
from tests.collector.core import figures
from tests.collector.core.figures import WINDOW_MS
from tests.collector.core.replay import Replay
from tests.collector.core.schedules import Scheduler, drop_at_random, overflow, withhold
from tests.collector.core.script import MS

ROUNDS = int(os.environ.get("REPLAY_ROUNDS", "1"))
SCHEDULES = {1: 8, 2: 8, 5: 6, 32: 2, 256: 1}  # by the number of CPUs


def schedules(cpus, salt, **options):
    """Each one's script, its end in ms, and a source of further chance."""
    for number in range(SCHEDULES[cpus] * ROUNDS):
        seed = f"{salt} {cpus} {number}"
        print("seed:", seed)
        chance = random.Random(seed)
        threads = chance.randrange(2, 24) + chance.choice((1, 3)) * cpus
        scheduler = Scheduler(seed, cpus, threads, **{"checks": number % 3 != 1, **options})
        script = scheduler.run(
            steps=250 + 20 * cpus, ties=cpus > 5 or number % 2, ms=chance.choice((150, 350))
        )
        yield script, scheduler.time + 5, chance


def calls(events, end, chance, gaps=(), late=False):
    """Events are fed in batches, some far ahead of the watermark, and a gap is told of before it begins."""
    checks = events[events["kind"] == Kind.CHECK]
    spans = list(zip(checks["time"].tolist(), checks.view(PAYLOAD)["wide"][:, 0].tolist(), strict=True))
    fed = previous = 0
    for watermark in [*sorted(chance.sample(range(MS, end * MS, MS), chance.choice((0, 3, 20)))), end * MS]:
        until = max(fed, watermark + chance.choice((0, 2, 50)) * MS)
        for start, stop in spans:
            until = stop + MS if start < until <= stop else until
        batch = events[(events["time"] >= fed) & (events["time"] < until)]
        yield "feed", batch[: len(batch) // 2]
        yield "feed", batch[len(batch) // 2 :]
        if late and previous:
            yield "feed", events[(events["time"] < previous) & (events["kind"] != Kind.CHECK)][-2:]
        yield from (("lose", *gap) for gap in gaps if (fed < gap[1] <= until))
        fed, previous = until, watermark
        yield "finish" if watermark == end * MS else "advance", watermark


def account(script, made, all_the_way=lambda: True):
    accountant, collected = script.open(WINDOW_MS)
    for name, *arguments in made:
        getattr(accountant, name)(*arguments, **({"all_the_way": all_the_way()} if name == "advance" else {}))
    return collected


def replay(made):
    reference = Replay(WINDOW_MS)
    for name, *arguments in made:
        getattr(reference, name)(*arguments)
    return reference.ledger


def differences(found, expected):
    return [
        (key, figure, found.get(key, {}).get(figure), expected.get(key, {}).get(figure))
        for key in sorted(found.keys() | expected.keys())
        for figure in {*found.get(key, ()), *expected.get(key, ())}
        if found.get(key, {}).get(figure) != expected.get(key, {}).get(figure)
    ]


def compare(collected, reference):
    """A difference is shown as its row, its figure, what was found and what the replay gives."""
    threads = figures.thread_figures(collected)
    assert differences(threads, figures.as_stored(reference.threads, threads))[:9] == []
    assert differences(figures.cpu_figures(collected), figures.busy(reference.cpus))[:9] == []
    assert figures.losses(collected) == reference.losses
    figures.check_sums(collected)


@pytest.mark.parametrize("cpus", SCHEDULES)
def test_with_no_loss_nothing_is_unknown_however_time_is_cut(cpus):
    for script, end, chance in schedules(cpus, "whole"):
        events = script.array()
        reference = replay([("feed", events), ("finish", end * MS)])
        compare(account(script, calls(events, end, chance), lambda c=chance: c.random() < 0.5), reference)
        assert not reference.losses and not any(row["unknown"] for row in reference.threads.values())


def test_more_events_than_one_slice_takes():
    scheduler = Scheduler(0, cpus=4, most_threads=12, checks=True)
    script = scheduler.run(steps=45_000, ties=True, ms=120)
    made = [("feed", script.array()), ("finish", (scheduler.time + 5) * MS)]
    assert np.count_nonzero(made[0][1]["time"] < WINDOW_MS * MS) > 16_384
    compare(account(script, made), replay(made))


@pytest.mark.parametrize("cpus", SCHEDULES)
@pytest.mark.parametrize("loss", ["overflow", "unreported", "withheld", "overflow unreported withheld late"])
def test_with_loss(loss, cpus):
    for script, end, chance in schedules(cpus, loss):
        events, gaps = script.array(), ()
        if "overflow" in loss:
            events, gaps = overflow(events, chance, cpus, end)
        if "unreported" in loss:
            events = drop_at_random(events, chance)
        if "withheld" in loss:
            events = withhold(events, chance)
        made = list(calls(events, end, chance, gaps, late="late" in loss))
        compare(account(script, made), replay(made))


@pytest.mark.parametrize("cpus", [1, 2, 5, 32])
def test_an_overflow_makes_time_unknown_and_never_wrong(cpus):
    """Unlike the others, this holds the rules themselves against what really happened."""
    for script, end, chance in schedules(cpus, "true", wakes_running=False):  # as the probe reports them
        events = script.array()
        truth = replay([("feed", events), ("finish", end * MS)]).threads
        remaining, gaps = overflow(events, chance, cpus, end)
        # Births stay, so that threads can be matched with the truth's.
        stays = np.isin(events["kind"], (Kind.IDENTITY, Kind.NAME)) | np.isin(events, remaining)
        found = figures.thread_figures(account(script, calls(events[stays], end, chance, gaps)))
        for key, row in found.items():
            assert row["run"] + row["irq"] <= truth[key]["run"] + truth[key]["irq"]
            assert all(row[part] <= truth[key][part] for part in ("wait", "blocked", "sleep")), key
