"""How fast `stallscope import` takes in ftrace text, and in how much memory, from file to committed store.

The peer is the script that people write for such files: awk, summing each thread's time on a CPU. It does
far less and stores nothing, so it shows what merely reading the text costs. Its sum also checks ours.

    python -m benchmarks.import_speed [--lines 1000000 10000000] [--threads 300] [--rounds 3]
"""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median

STALLSCOPE = [sys.executable, "-m", "stallscope"]
CPUS = 16
PEER = r"""
$5 == "sched_switch:" {
    if ($2 in since && $7 != "prev_pid=0") ran[$7] += $4 - since[$2]
    since[$2] = $4 + 0; holder[$2] = $12
}
{ end = $4 + 0 }
END {
    for (cpu in since) if (holder[cpu] != "next_pid=0") total += end - since[cpu]
    for (thread in ran) total += ran[thread]
    printf "%.6f\n", total
}
"""


def busy_host(threads: int) -> Iterator[str]:
    """Threads wake each other at random, so few lines repeat. About 100,000 lines a second of trace."""
    chance = random.Random(1)
    names = {0: "swapper", **{tid: f"worker{tid % 40}" for tid in range(1000, 1000 + threads)}}
    asleep, holders = list(names)[1:], [0] * CPUS
    queues: list[list[int]] = [[] for _ in range(CPUS)]
    now = 1000 * 10**6

    def line(cpu: int, flags: str, event: str) -> str:
        nonlocal now
        now += chance.randrange(1, 20)
        tid = holders[cpu]
        return f"{names[tid]:>16}-{tid:<7} [{cpu:03}] {flags} {now // 10**6:5}.{now % 10**6:06}: {event}\n"

    def switch(cpu: int) -> str:
        old, new = holders[cpu], queues[cpu].pop(0) if queues[cpu] else 0
        state = chance.choice("SSSDR") if old else "R"
        text = line(
            cpu,
            "d..2.",
            f"sched_switch: prev_comm={names[old]} prev_pid={old} prev_prio=120 prev_state={state} ==> "
            f"next_comm={names[new]} next_pid={new} next_prio=120",
        )
        if old:
            (queues[cpu] if state == "R" else asleep).append(old)
        holders[cpu] = new
        return text

    while True:
        cpu, draw = chance.randrange(CPUS), chance.random()
        if draw < 0.08:
            yield line(cpu, "d.h1.", "local_timer_entry: vector=236")
            yield line(cpu, "d.h1.", "local_timer_exit: vector=236")
        elif draw < 0.42 and asleep:
            tid, target = asleep.pop(chance.randrange(len(asleep))), chance.randrange(CPUS)
            for event in ("sched_waking", "sched_wakeup"):
                yield line(
                    cpu, "d..3.", f"{event}: comm={names[tid]} pid={tid} prio=120 target_cpu={target:03}"
                )
            queues[target].append(tid)
        elif holders[cpu] or queues[cpu]:
            yield switch(cpu)


@dataclass
class Cost:
    output: str
    wall_s: float
    cpu_s: float
    peak_mb: int


def measure(command: list[str]) -> Cost:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.monotonic()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode, wall_s = os.waitstatus_to_exitcode(status), time.monotonic() - began
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(errors.read())
        return Cost(output.read(), wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10)


def show(lines: int, tool: str, costs: list[Cost], ran_s: float, ratio: str) -> None:
    wall_s, cpu_s = median(cost.wall_s for cost in costs), median(cost.cpu_s for cost in costs)
    print(
        f"| {lines:,} | {tool} | {wall_s:.2f} | {cpu_s:.2f} | {lines / wall_s:,.0f} "
        f"| {max(cost.peak_mb for cost in costs)} | {ran_s:.3f} | {ratio} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lines", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--threads", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=3, help="the two take turns; medians are shown")
    options = parser.parse_args()
    print("| Lines | Tool | Wall s | CPU s | Lines a second | Peak MB | Threads' CPU s | Wall, times awk's |")
    print("|---|---|---|---|---|---|---|---|")
    for lines in options.lines:
        ours, peers = [], []
        with tempfile.TemporaryDirectory() as directory:
            trace = Path(directory, "trace.txt")
            with trace.open("w") as file:
                file.writelines(islice(busy_host(options.threads), lines))
                file.flush()
                os.fsync(file.fileno())  # or the store's own syncs would wait for it
            for number in range(options.rounds):
                store = ["--store", f"{directory}/store{number}"]
                ours.append(measure([*STALLSCOPE, "import", str(trace), *store]))
                peers.append(measure(["awk", PEER, str(trace)]))
            query = "SELECT sum(run_ns + irq_ns) / 1e9 AS seconds FROM thread_time"
            answer = json.loads(measure([*STALLSCOPE, "sql", query, "--format", "json", *store]).output)
        ratios = sorted(own.wall_s / peer.wall_s for own, peer in zip(ours, peers, strict=True))
        ratio = f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        show(lines, "stallscope import", ours, answer["rows"][0]["seconds"], ratio)
        show(lines, "awk, run time only", peers, float(peers[0].output), "1")


if __name__ == "__main__":
    main()
