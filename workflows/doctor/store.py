"""Reads the store, and holds this host's clock against the kernel's word and a server's time."""

from __future__ import annotations

import ctypes
import os
import time

from stallscope.common import times
from stallscope.common.errors import StallscopeError
from stallscope.common.paths import default_store
from stallscope.common.units import duration
from stallscope.store import is_server, open_store
from stallscope.workflows.doctor.checks import Check, failed, passed, unchecked
from stallscope.workflows.doctor.host import engine_crashes

_STORE, _CLOCK = ("store", "can be read"), ("clock", "is synchronized")
_MOST_SKEW_NS = times.SECOND
_TIMEX_BYTES, _TIME_ERROR = 208, 5


def checks(location: str | None) -> list[Check]:
    store, skew_ns = _store(location)
    return [store, _clock(skew_ns)]


def _store(location: str | None) -> tuple[Check, int]:
    """With how far, at least, this host's clock is ahead of a server's."""
    if location is None and not os.path.exists(default_store()):
        return unchecked(*_STORE, "No store is named", "Give --store; a collector needs none"), 0
    if not is_server(location) and engine_crashes():
        return unchecked(*_STORE, "chdb cannot run here"), 0
    try:
        with open_store(location) as store:
            store.query("SELECT host FROM runs LIMIT 1")
            before = time.time_ns()
            (row,) = store.query("SELECT toUnixTimestamp64Nano(now64(9)) AS now")
            nearest = max(before, min(row["now"], time.time_ns()))
            return passed(*_STORE, store.location), nearest - row["now"] if is_server(location) else 0
    except StallscopeError as error:
        return failed(*_STORE, error.cause, error.fix), 0


def _clock(skew_ns: int) -> Check:
    fix = "Run NTP, as with `apt install systemd-timesyncd`"
    if abs(skew_ns) > _MOST_SKEW_NS:
        side = "ahead of" if skew_ns > 0 else "behind"
        return failed(*_CLOCK, f"It is {duration(abs(skew_ns))} {side} the store's server", f"{fix}, on both")
    state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))  # all zero: it only reads
    if state < 0:
        return unchecked(*_CLOCK, "The kernel may not be asked from here", "Run it on the host")
    if state == _TIME_ERROR:
        return failed(
            *_CLOCK, "Nothing synchronizes it, so this host's times may not line up with others'", fix
        )
    return passed(*_CLOCK)
