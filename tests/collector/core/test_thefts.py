"""What the replay leaves out of thefts: their counts, and the shortcuts, which are forced here."""

import random
from collections import Counter

import pytest

from stallscope.collector.core import accountant
from tests.collector.core.figures import WINDOW_MS, check_sums, thread_figures, window_of
from tests.collector.core.replay import Replay
from tests.collector.core.schedules import Scheduler
from tests.collector.core.script import MS

pytestmark = pytest.mark.slow


def counts(collected):
    found = Counter()
    for row in collected.tables["thread_windows"]:
        for thief in row["thieves"]:
            found[window_of(row), row["comm"], thief["kind"], thief["name"]] += thief["count"]
    return found


@pytest.mark.parametrize("seed", range(25))
def test_counts_do_not_depend_on_where_slices_are_cut(monkeypatch, seed):
    scheduler = Scheduler(seed, cpus=1 + seed % 4, most_threads=2 + seed)
    script = scheduler.run(steps=220, ties=False)
    whole = script.account(scheduler.time + 5, window_ms=WINDOW_MS, top_threads=1000)
    monkeypatch.setattr(accountant, "SLICE_EVENTS", (7, 40)[seed % 2])
    assert counts(script.account(scheduler.time + 5, window_ms=WINDOW_MS, top_threads=1000)) == counts(whole)


@pytest.mark.parametrize("seed", range(30))
def test_folding_and_crowds_keep_sums_and_the_own_process_exact(monkeypatch, seed):
    chance, scheduler = random.Random(seed), Scheduler(seed, cpus=1, most_threads=60)
    script, end = scheduler.run(steps=400, ties=seed % 2), scheduler.time + 5
    truth = Replay(WINDOW_MS)
    truth.feed(script.array())
    truth.finish(end * MS)
    monkeypatch.setattr(accountant, "SLICE_EVENTS", chance.choice((7, 40, 10_000)))
    crowds = {"exact_pairs": chance.choice((0, 30)), "named_in_crowd": 1}
    folds = {"top_threads": 2, "top_groups": 2, "spare_thieves": 0, "thieves_each": 4}
    collected = script.account(end, window_ms=WINDOW_MS, **crowds, **folds)

    check_sums(collected)
    rows = collected.tables["thread_windows"]
    pids = {row["comm"]: row["pid"] for row in rows}
    for row in rows:
        expected = truth.ledger.threads[window_of(row), row["tid"], row["comm"]]
        own = sum(expected["thief", name] for name, pid in pids.items() if pid == row["pid"])
        assert sum(thief["ns"] for thief in row["thieves"] if thief["pid"] == row["pid"]) == own * MS
        assert sum(thief["thread"] > 0 for thief in row["thieves"]) <= 2
    for key, figures in thread_figures(collected).items():
        named = (figure for figure in figures if figure[0] == "thief" and figure[1] != "other")
        assert all(figures[thief] <= truth.ledger.threads[key][thief] for thief in named)
