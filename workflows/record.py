"""`stallscope record`: a recording, and the command that it may be wrapped around."""

from __future__ import annotations

import shlex
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from stallscope.collector.live.keeper_client import require_privileges
from stallscope.collector.settings import Settings
from stallscope.collector.stop import Stop, stop_on_signals
from stallscope.common.errors import StallscopeError
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.text import say
from stallscope.store import Store
from stallscope.store.errors import FREE_SPACE
from stallscope.workflows.live import loaded_store, recording
from stallscope.workflows.pending_sink import PendingSink
from stallscope.workflows.store_check import writable_store

_GRACE_S = 5


def record(settings: Settings, location: str, duration_ns: int | None, program: list[str]) -> None:
    require_privileges()
    location = writable_store(location)
    with stop_on_signals() as stop:
        sink = PendingSink(location, stop)
        with recording(settings, sink) as collector:
            say(f"ready: recording {settings.host} with {', '.join(collector.context.active_probes())}")
            with _running(program, stop) if program else nullcontext() as child:
                collector.run(stop, duration_ns)
                failed = child and not stop.signal and child.poll()
        with loaded_store(location, sink, serve=True) as store:
            _sum_up(store, collector.run_id, f" --pid {child.pid}" if child else "")
    if sink.problem:
        raise StallscopeError(f"The recording ended early, as {sink.problem}; it is kept", FREE_SPACE)
    if failed:
        how = f"exited with status {failed}" if failed > 0 else f"was killed by signal {-failed}"
        raise StallscopeError(f"{program[0]} {how}; the recording is kept")


@contextmanager
def _running(program: list[str], stop: Stop) -> Iterator[subprocess.Popen[bytes]]:
    child = subprocess.Popen(program)

    def stop_with_it() -> None:
        child.wait()
        stop.request()

    waiter = threading.Thread(target=stop_with_it, name="child")
    waiter.start()
    try:
        yield child
    finally:
        child.terminate()
        waiter.join(_GRACE_S)
        child.kill()
        waiter.join()


def _sum_up(store: Store, run: int, target: str) -> None:
    (totals,) = store.query(
        """SELECT sum(window_ns) AS ns, sum(events) AS events, sum(arraySum(losses.count)) AS lost
        FROM health WHERE run = {run:UInt64}""",
        {"run": run},
    )
    say(f"Recorded {totals['ns'] / 1e9:.1f} s: {totals['events']:,} events, {totals['lost']:,} lost")
    if store.query("SELECT 1 FROM runs WHERE run = {run:UInt64} AND hidden_until > first", {"run": run}):
        say("warning: an earlier run under this host name covers the same time, so reports show that one")
        say("fix: record under another --host, or into another --store")
    where = "" if store.location == DEFAULT_STORE else f" --store {shlex.quote(store.location)}"
    say(f"Next: stallscope thieves{where}{target}")
