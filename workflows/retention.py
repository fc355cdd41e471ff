"""`stallscope retention`: changes the days of some classes, and lists them all."""

import time
from collections.abc import Mapping
from typing import Any

from stallscope import store as stores
from stallscope.common.times import DAY, HOUR
from stallscope.schemas.columns import Lifetime
from stallscope.store import Store
from stallscope.store.errors import AccessDenied
from stallscope.store.retention import KINDS, checked_days
from stallscope.workflows.rolling import roll_up


def change_and_list(location: str, changes: Mapping[str, int]) -> tuple[list[dict[str, Any]], list[str]]:
    """Each class's row, and warnings."""
    warnings = []
    with stores.open_store(location) as store:
        if changes:
            _change(store, {name.upper(): days for name, days in changes.items()})
        if unfinished := store.finish_changes():
            warnings.append(unfinished)
        if changes and (obstacle := store.wait_for_expiry()):
            warnings.append(f"The change is made, but older rows may stay for now: {obstacle}")
        days = store.retention()
        try:
            sizes = store.sizes()
        except AccessDenied:
            sizes = {}
            warnings.append("The sizes are not known, as this user may not read system.parts")
    rows = [
        {"class": name.lower(), "days": days.get(kind)}
        | dict(zip(("bytes", "bytes_a_day"), sizes.get(kind, (None, None)), strict=True))
        for name, kind in KINDS.items()
    ]
    return rows, warnings


def _change(store: Store, changes: Mapping[str, int]) -> None:
    before = store.retention()
    after = checked_days(store.state(), changes)
    # What is about to lose its rows must have its rollups first, if those are to be kept for longer.
    if after[Lifetime.THREAD] < min(before[Lifetime.THREAD], after[Lifetime.HISTORY]):
        now = time.time_ns()
        roll_up(store, max(0, now - after[Lifetime.HISTORY] * DAY), now - after[Lifetime.THREAD] * DAY + HOUR)
    store.set_retention({KINDS[name]: days for name, days in changes.items()})
