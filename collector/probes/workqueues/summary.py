"""The work_windows table."""

from __future__ import annotations

from typing import Any

import numpy as np

from stallscope.collector.core.groups import Groups
from stallscope.collector.core.slices import ClosedWindow
from stallscope.collector.probes.columns import nested, window_columns
from stallscope.collector.probes.workqueues.events import SITES
from stallscope.collector.probes.workqueues.items import Labels
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.workqueues import WORK_WINDOWS


def work_rows(window: ClosedWindow, labels: Labels) -> Rows:
    sums, buckets = dict(window.tables["sites"]), window.tables["work_buckets"]
    sites = sums.pop("site")
    names = labels.columns(sites)
    groups = Groups(*(text.codes for text in names.values()))
    columns: dict[str, Any] = {
        **window_columns(window, len(groups.first)),
        **{name: text[groups.first] for name, text in names.items()},
        **{name: groups.reduce(np.maximum if "max" in name else np.add, sums[name]) for name in sums},
    }
    row_of_site = np.zeros(SITES, np.uint16)
    row_of_site[sites] = groups.of_each()
    for name, chosen in (("waits", ~buckets["ran"]), ("runs", buckets["ran"])):
        row, bucket, count = (
            row_of_site[buckets["site"][chosen]],
            buckets["bucket"][chosen],
            buckets["count"][chosen],
        )
        cells = Groups(row, bucket)
        records = {
            "owner": row[cells.first],
            "bucket": bucket[cells.first],
            "count": cells.reduce(np.add, count),
        }
        columns |= nested(name, np.arange(len(groups.first)), records)
    return Rows(WORK_WINDOWS, columns)
