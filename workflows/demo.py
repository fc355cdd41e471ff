"""`stallscope demo`: a real workload through the whole pipeline, and then the commands that explain it."""

from __future__ import annotations

import os
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

from stallscope.collector.settings import Settings
from stallscope.collector.stop import stop_on_signals
from stallscope.common.errors import StallscopeError
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.text import say
from stallscope.workflows import demo_workload
from stallscope.workflows.up import local_pipeline


def demo(store: str, duration_ns: int, run: Callable[[list[str]], int]) -> None:
    """`run` takes a command line, and returns its status: the demo shows commands that a user can type."""
    host, cpus = socket.gethostname(), sorted(os.sched_getaffinity(0))
    places = {"hog": cpus[-1], "victim": cpus[-1], "writer": cpus[0]}
    pids: dict[str, int] = {}
    with stop_on_signals() as stop, local_pipeline(store) as pipeline, ExitStack() as workload:

        def begin() -> None:
            for role, cpu in places.items():
                arguments = [demo_workload.__file__, role, str(cpu), str(duration_ns / 1e9)]
                process = subprocess.Popen([sys.executable, "-I", "-S", *arguments])
                workload.enter_context(process)
                workload.callback(process.kill)
                pids[role] = process.pid
            say(f"demo-victim shares CPU {cpus[-1]} with demo-hog, while demo-writer writes to a file")
            say(f"Tracing {duration_ns / 1e9:g} s: probes, collector, NATS, aggregator, ClickHouse")

        since = int(time.time())
        pipeline.collect(Settings(host, inspect=f"pid:{os.getpid()}"), stop, duration_ns, begin)

    shared = [*([] if store == DEFAULT_STORE else ["--store", store]), "--since", str(since)]
    say(f"The store is kept. To see the schedule: sudo stallscope timeline {shlex.join(shared)} -o demo.html")
    say(f"To browse it: sudo stallscope {shlex.join(['serve', *shared[:-2]])}")
    failed = []
    for report in (
        ["thieves", "--pid", str(pids["victim"]), "--top", "5"],
        ["stacks", "--pid", str(pids["writer"]), "--top", "2"],
        ["workqueues", "--top", "4"],
        ["why", "--pid", str(pids["victim"]), "--table", "verdict"],
    ):
        print(f"\n$ stallscope {shlex.join([*report, *shared])}", flush=True)
        if run([*report, *shared]):
            failed.append(report[0])
    if "thieves" in failed:
        raise StallscopeError("The demo's victim was not traced", "See `stallscope doctor`")
