"""Tells items that still wait from those that were cancelled, which no tracepoint reports."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core._native import Core
from stallscope.collector.core.events import EVENT, PAYLOAD, Kind
from stallscope.collector.core.slices import Columns
from stallscope.collector.probes.workqueues.events import Source
from stallscope.schemas.rows import Array

MOST_ASKED = 512


def ask_if_pending(core: Core, source: Source, items: Columns, oldest_first: Array) -> tuple[Array, Array]:
    """Tells the core the answers. Returns the items that it asked about, and until when each was pending."""
    asked = oldest_first[:MOST_ASKED]
    if not len(asked):
        return asked, asked
    work, queued = items["work"][asked], items["queued"][asked]
    until = source.pending_until(work, items["site"][asked])
    notes = np.zeros(len(asked), EVENT)
    notes["kind"], notes["flags"] = Kind.WORK_ANSWER, until > queued
    notes["time"] = np.where(until > queued, until, source.now())
    notes.view(PAYLOAD)["wide"] = np.column_stack([work, queued.astype(np.uint64)])
    core.feed(notes)
    return asked, until
