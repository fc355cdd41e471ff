"""Traces this host straight into a store: `record`, and every report's --live."""

from __future__ import annotations

import socket
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager

from stallscope.collector.daemon import Collector, start_keeper
from stallscope.collector.live.keeper_client import require_privileges
from stallscope.collector.settings import DetailMode, Settings
from stallscope.collector.stop import Stop, stop_on_signals
from stallscope.common.text import say
from stallscope.store import Store, open_store
from stallscope.workflows.store_sink import StoreSink


@contextmanager
def recording(settings: Settings, store: Store, stop: Stop) -> Iterator[Collector]:
    """The probes are live inside it, and all that the collector ran is stored after it."""
    with (
        closing(StoreSink(store, stop)) as sink,
        closing(start_keeper(settings)) as keeper,
        closing(Collector(settings, keeper, sink)) as collector,
    ):
        yield collector


@contextmanager
def live_store(duration_ns: int, detail: bool = False, stacks: str = "default") -> Iterator[Store]:
    """A temporary store that holds a trace of this host, of so long or until Ctrl-C."""
    require_privileges()
    mode = DetailMode.ALWAYS if detail else DetailMode.OFF
    settings = Settings(socket.gethostname(), detail=mode, keep=True, stacks=stacks)
    with (
        tempfile.TemporaryDirectory(prefix="stallscope-") as directory,
        open_store(directory, create=True) as store,
    ):
        with stop_on_signals() as stop, recording(settings, store, stop) as collector:
            say(f"Tracing for {duration_ns / 1e9:g} s; Ctrl-C ends it early")
            collector.run(stop, duration_ns)
        yield store
