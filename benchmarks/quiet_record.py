"""What `record` and `--live` cost an idle host while they trace, beside `collect` at the same settings."""

import argparse
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks import measure
from benchmarks.measure import spread
from tests.tracing import Daemon, Recording, stallscope


def threads(pid):
    return [int(task.name) for each in measure.family(pid) for task in Path(f"/proc/{each}/task").iterdir()]


def cpu_ns(pid):
    """By each process's own clock, which also counts its threads that have ended."""
    return sum(time.clock_gettime_ns(~each << 3 | 2) for each in measure.family(pid))  # clock_getcpuclockid


def while_tracing(arguments, seconds, found):
    """Returns the ids of the command's processes."""
    daemon = Daemon(*arguments, stdout=subprocess.DEVNULL)
    try:
        daemon.wait_for("ready|Tracing")
        pid = daemon.process.pid
        began, cpu, switches = time.monotonic_ns(), cpu_ns(pid), measure.context_switches()
        time.sleep(seconds)
        elapsed = time.monotonic_ns() - began
        found["CPU, % of a core"].append(100 * (cpu_ns(pid) - cpu) / elapsed)
        found["the host's switches a second"].append((measure.context_switches() - switches) * 1e9 / elapsed)
        found["threads"].append(len(threads(pid)))
        found["resident MB"].append(measure.resident_mb(pid))
        pids, stopped = measure.family(pid), time.monotonic()
        daemon.stop(signal.SIGINT)
        found["Ctrl-C to exit, s"].append(time.monotonic() - stopped)
        return pids
    finally:
        daemon.process.kill()


def in_its_own_trace(store, pids, found):
    (own,) = Recording(store).sql(
        f"SELECT sum(run_ns) AS run, sum(blocked_ns) AS blocked FROM thread_time WHERE pid IN {pids}"
    )
    found["ran in its own trace, ms"].append(own["run"] / 1e6)
    found["blocked in its own trace, ms"].append(own["blocked"] / 1e6)


def one_round(seconds, found):
    with tempfile.TemporaryDirectory() as scratch:
        store, other, output = (Path(scratch, name) for name in ("store", "other", "output"))
        pids = while_tracing(["record", "--store", store], seconds, found["record"])
        in_its_own_trace(store, pids, found["record"])
        while_tracing(["thieves", "--live", "1h"], seconds, found["thieves --live"])
        collect = ["collect", "--output", output, "--window", "1s", "--detail", "always"]
        pids = while_tracing(collect, seconds, found["collect --output"])
        stallscope("import", output, "--store", other)
        in_its_own_trace(other, pids, found["collect --output"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=8, help="how long each traces")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")
    found = defaultdict(lambda: defaultdict(list))
    for _ in range(arguments.rounds):
        one_round(arguments.seconds, found)
    for command, figures in found.items():
        print(f"{command}, over {arguments.seconds:g} s:")
        for name, values in figures.items():
            print(f"  {name}: {spread(values, '.2f' if min(values) < 10 and name != 'threads' else '.0f')}")


if __name__ == "__main__":
    main()
