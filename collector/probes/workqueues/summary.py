"""The work_windows table."""

from __future__ import annotations

from typing import Any

import numpy as np

from stallscope.collector.core.slices import Window
from stallscope.collector.core.tally import Tally
from stallscope.collector.probes.columns import histogram, window_columns
from stallscope.collector.probes.workqueues.events import WorkFlag
from stallscope.collector.probes.workqueues.items import CANCELLED, FINISHED, NEVER, Labels, label_columns
from stallscope.collector.probes.workqueues.merging import MergedSlice
from stallscope.schemas.histogram import BUCKETS, bucket_of
from stallscope.schemas.rows import Array, Rows
from stallscope.schemas.tables.workqueues import WORK_WINDOWS

_PARTS = ("on_cpu_ns", "blocked_ns", "preempted_ns")
_SUMS = ("queued", "held", "cancelled", "started", "rescued", "wait_ns", "run_ns", *_PARTS)
_MAXIMA = ("max_wait_ns", "max_run_ns")


class WorkSummary:
    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._totals = Tally(*[np.add] * len(_SUMS), *[np.maximum] * len(_MAXIMA))
        self._histograms = {"waits": Tally(np.add), "runs": Tally(np.add)}

    def add(self, items: Array, newly_held: Array, merged: MergedSlice) -> None:
        label = items["label"].astype(np.int64)
        started = items["started"] >= merged.start
        waited, finished = started & (items["queued"] != NEVER), items["outcome"] == FINISHED
        wait = np.where(waited, items["started"] - items["queued"], 0)
        run = np.where(finished, items["until"] - items["started"], 0)
        sums = [items["queued"] >= merged.start, newly_held, items["outcome"] == CANCELLED, started]
        sums += [started & (items["flags"] & WorkFlag.RESCUER.value > 0), wait, run]
        sums += [items[part] * finished for part in _PARTS]
        matrix = np.array([*sums, wait, run], np.int64)
        rows = np.flatnonzero(matrix.any(axis=0) | finished)
        rows = rows[np.argsort(label[rows])]  # so that the tally folds them at once
        self._totals.add(label[rows], *matrix[:, rows])
        self._histograms["waits"].count((label * BUCKETS + bucket_of(wait))[waited])
        self._histograms["runs"].count((label * BUCKETS + bucket_of(run))[finished])

    def close_window(self, window: Window) -> Rows:
        labels, *totals = self._totals.take()
        columns: dict[str, Any] = {
            **window_columns(window, len(labels)),
            **label_columns(self._labels.names, labels),
            **dict(zip((*_SUMS, *_MAXIMA), totals, strict=True)),
        }
        for name, tally in self._histograms.items():
            columns |= histogram(name, labels, tally)
        return Rows(WORK_WINDOWS, columns)
