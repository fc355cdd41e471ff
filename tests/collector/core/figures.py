"""Reads the windows that the real accounting shipped into the shape that `Replay` gives, in ms."""

from collections import Counter, defaultdict

import numpy as np

from stallscope.schemas.histogram import bucket_of
from tests.collector.core.script import MS, PARTS

WINDOW_MS = 100
HISTOGRAMS = ("on_cpu", "off_cpu", "waits")
NAMED_THIEVES = 8 + 6


def window_of(row):
    return row["time"] // (WINDOW_MS * MS)


def thread_figures(collected):
    found = defaultdict(Counter)
    for row in collected.tables["thread_windows"]:
        figures = found[window_of(row), row["tid"], row["comm"]]
        figures.update({part: row[f"{part}_ns"] / MS for part in PARTS})
        figures.update({count: row[count] for count in ("switches", "preemptions", "migrations")})
        for state, column in (("wait", "longest_wait_ns"), ("blocked", "longest_block_ns")):
            figures["longest", state] = max(figures["longest", state], row[column] / MS)
        for thief in row["thieves"]:
            name = thief["name"] if thief["kind"] in ("task", "irq", "softirq") else thief["kind"]
            figures["thief", name] += thief["ns"] / MS
        for histogram in HISTOGRAMS:
            figures.update({(histogram, bar["bucket"]): bar["count"] for bar in row[histogram]})
    for window, life in _sleeping_through(collected):
        found[window_of(window), life["tid"], life["comm"]]["sleep"] += window["window_ns"] / MS
    return without_zeros(found)


def _sleeping_through(collected):
    """Each window, with each thread that has no row in it and whose latest life has not ended."""
    has_row = {(window_of(row), row["thread"]) for row in collected.tables["thread_windows"]}
    for window in collected.tables["health"]:
        lives = {
            row["thread"]: row for row in collected.tables["thread_lives"] if row["time"] <= window["time"]
        }
        for thread, life in lives.items():
            if life["exited_after_ns"] is None and (window_of(window), thread) not in has_row:
                yield window, life


def as_stored(expected, found):
    """The replay's threads, with lengths in buckets, and the smallest of too many thieves as `other`."""
    stored = defaultdict(Counter)
    for key, figures in expected.items():
        for figure, value in figures.items():
            if figure[0] in HISTOGRAMS:
                figure = figure[0], int(bucket_of(np.array([figure[1] * MS]))[0])
            stored[key][figure] += value
        tasks = {f: ms for f, ms in figures.items() if f[0] == "thief" and f[1][1:].isdigit()}
        if ("thief", "other") in found.get(key, ()) and len(tasks) + figures["thief", ""] > NAMED_THIEVES:
            # Which of two equal thieves is kept is not defined, nor how threads with no name are grouped.
            least = min((ms for thief, ms in tasks.items() if thief in found[key]), default=float("inf"))
            folded = {thief: ms for thief, ms in tasks.items() if thief not in found[key] and ms <= least}
            folded["thief", ""] = max(0, figures["thief", ""] - found[key]["thief", ""])
            stored[key].subtract(folded)
            stored[key]["thief", "other"] = sum(folded.values())
    return without_zeros(stored)


def cpu_figures(collected):
    found = defaultdict(Counter)
    for row in collected.tables["cpu_windows"]:
        figures = found[window_of(row), row["cpu"]]
        figures.update({part: row[f"{part}_ns"] / MS for part in ("task", "idle", "irq", "wait")})
        figures.update(
            {("handled", irq["name"]): irq["count"] for irq in row["irqs"]}, switches=row["switches"]
        )
    return busy(found)


def busy(cpus):
    """A written-out host lists no CPUs, so one on which nothing happened has no row.

    A CPU's unknown time is the rest of its window, which `check_sums` holds.
    """
    return {key: row for key, row in without_zeros(cpus).items() if row.keys() - {"idle"}}


def losses(collected):
    return {
        (window_of(row), loss["probe"], loss["name"]): loss["count"]
        for row in collected.tables["health"]
        for loss in row["losses"]
    }


def without_zeros(rows):
    return {key: +figures for key, figures in rows.items() if +figures}


def check_sums(collected):
    rows = collected.tables["thread_windows"]
    for row in rows:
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
    for row in rows:
        in_summary.update({(row["thread"], part): row[f"{part}_ns"] for part in PARTS})
    assert +in_detail == +in_summary
