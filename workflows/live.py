"""Traces this host and then loads a store: `record`, and every report's --live."""

from __future__ import annotations

import importlib.util
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from stallscope.collector.daemon import Collector, start_keeper
from stallscope.collector.live.keeper_client import require_privileges
from stallscope.collector.settings import DetailMode, Settings
from stallscope.collector.stop import stop_on_signals
from stallscope.common import progress
from stallscope.common.errors import StallscopeError
from stallscope.common.text import counted, say, warn
from stallscope.schemas.batch import decode
from stallscope.store import Store, open_store
from stallscope.store.embedded import load_chdb
from stallscope.workflows.loading import load_pending
from stallscope.workflows.pending import how_to_load
from stallscope.workflows.pending_sink import PendingSink


@contextmanager
def recording(settings: Settings, sink: PendingSink) -> Iterator[Collector]:
    """The probes are live inside it, and all that the collector ran is in the sink after it."""
    with (
        closing(sink),
        closing(start_keeper(settings)) as keeper,
        closing(Collector(settings, keeper, sink)) as collector,
    ):
        yield collector


@contextmanager
def loaded_store(location: str, sink: PendingSink, *, serve: bool = False) -> Iterator[Store]:
    """The store, once it has the sink's batches. If that fails or is interrupted, it says where they are."""
    advice = how_to_load(sink.folder, location)
    warnings: list[str] = []
    with ExitStack() as opened:
        with stop_on_signals() as stop:
            try:
                store = opened.enter_context(open_store(location, create=True, serve=serve))
                store.insert([decode(payload) for payload in sink.unwritten])
                sink.unwritten.clear()
                whole = load_pending(store, sink.folder, warnings, interrupted=lambda: stop.requested)
            except StallscopeError as error:
                raise StallscopeError(error.cause, f"{error.fix}. {advice}".lstrip(". ")) from error
            except OSError as error:
                raise StallscopeError(f"Can't load the recording: {error.strerror}", advice) from error
            finally:
                warn(warnings)
                if sink.unwritten:
                    warn([f"Lost {counted(len(sink.unwritten), 'batch', 'batches')}, as {sink.problem}"])
        if not whole:
            say(f"Interrupted. {advice}")
            raise KeyboardInterrupt
        yield store


@contextmanager
def live_store(duration_ns: int, detail: bool, stacks: str, inspect: str) -> Iterator[Store]:
    """A temporary store that holds a trace of this host, of so long or until Ctrl-C."""
    require_privileges()
    if importlib.util.find_spec("chdb") is None:
        load_chdb()  # says how to install it
    mode = DetailMode.ALWAYS if detail else DetailMode.OFF
    settings = Settings(socket.gethostname(), detail=mode, keep=True, stacks=stacks, inspect=inspect)
    directory = os.path.realpath(tempfile.mkdtemp(prefix="stallscope-"))
    keep = False
    try:
        with ExitStack() as opened:
            with stop_on_signals() as stop:
                sink = PendingSink(directory, stop)
                progress.doing("Loading the probes")
                with recording(settings, sink) as collector:
                    say(f"Tracing for {duration_ns / 1e9:g} s; Ctrl-C ends it early")
                    progress.doing("Tracing", duration_ns / 1e9)
                    collector.run(stop, duration_ns)
                    progress.doing("Loading the recording")
                if sink.problem:
                    warn([f"The trace ended early, as {sink.problem}. Set TMPDIR to a directory with room"])
                keep = True  # a trace that is not loaded may be of something that will not happen again
                store = opened.enter_context(loaded_store(directory, sink))
                keep = False
            yield store
    finally:
        if not keep:
            shutil.rmtree(directory)
