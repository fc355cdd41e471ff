"""What user stacks cost. Two collectors trace the same load at once, one of them without that probe."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks import measure
from stallscope.collector.probes import all_probes
from stallscope.schemas.batch import decode
from tests.collector.probes.user_stacks.answers import JAVA
from tests.collector.probes.user_stacks.builds import build
from tests.tracing import running

WITHOUT = ",".join(probe.name for probe in all_probes() if probe.name != "user_stacks")
SLEEPERS = """import sys, threading, time
threading.stack_size(1 << 18)
for _ in range(int(sys.argv[1])): threading.Thread(target=time.sleep, args=(3600,)).start()"""
FIO = "fio --name=job --thread --time_based --runtime=1h --direct=1 --rw=randwrite --size=16M"


def loads(built):
    """Each one's commands, its collectors' options, and how long it is left to settle."""
    shops = [[built / "with-dwarf", "nap", 200, 10**6]] * 20
    return {
        "no stall": ([], [], 45),
        "no stall, beside an idle JVM": ([[*JAVA, "-cp", built, "Kitchen"]], [], 60),
        "no stall, beside 5,000 sleeping threads": ([[sys.executable, "-c", SLEEPERS, 5000]], [], 90),
        "100 stalls a second": (shops, [], 0),
        "the same, in 1 s windows": (shops, ["--window", "1s"], 0),
        "100 stalls a second in a JVM": ([[*JAVA, "-cp", built, "Queues", 20, 200]], [], 0),
        "fio, with --stacks default,user": (
            [[*FIO.split(), f"--directory={built}"]],
            ["--stacks", "default,user"],
            0,
        ),
    }


def unwinding_ns(keeper):
    """The CPU time of the keeper's last thread, which answers the collector, and of its unwinders."""
    service = max(Path(f"/proc/{keeper}/task").iterdir(), key=lambda task: int(task.name))
    return int((service / "schedstat").read_text().split()[0]) + sum(
        map(measure.cpu_ns, measure.family(keeper)[1:])
    )


def spent_ns(pids, keeper):
    """By each collector, and on unwinding. An unwinder that has ended counts too."""
    ticks = sum(map(int, Path(f"/proc/{keeper}/stat").read_text().rpartition(")")[2].split()[13:15]))
    ended = ticks * 10**9 // os.sysconf("SC_CLK_TCK")
    return measure.cpu_ns(pids[0]) + ended, measure.cpu_ns(pids[1]), unwinding_ns(keeper) + ended


def named(folder):
    """Of the records that are stalled: how many have both stacks, and how many there are."""
    batches = (decode(path.read_bytes()) for path in folder.glob("*summary*.batch"))
    rows = [
        row
        for batch in batches
        for rows in batch.tables
        if rows.table.name == "stall_windows"
        for row in rows.records()
    ]
    stacks = [
        [step["user_frames"] for step in row["steps"]] for row in rows if row["evidence"] and row["stalled"]
    ]
    return sum(all(each[:2]) for each in stacks), len(stacks)


def measured(commands, options, settle_s, seconds, scratch):
    with ExitStack() as stack:
        pids = [
            stack.enter_context(
                running("collect", "--host", name, "--output", scratch / name, *options, *more)
            ).process.pid
            for name, more in (("with", []), ("without", ["--probes", WITHOUT]))
        ]
        for command in commands:
            process = stack.enter_context(
                subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
        time.sleep(settle_s)
        keeper, more_mb = measure.family(pids[0])[1], 0
        before = spent_ns(pids, keeper)
        for _ in range(seconds):
            time.sleep(1)
            more_mb = max(more_mb, measure.resident_mb(pids[0]) - measure.resident_mb(pids[1]))
        after = spent_ns(pids, keeper)
        maps_mb = measure.unmapped_maps_mb(pids[0]) - measure.unmapped_maps_mb(pids[1])
        has_unwinder = len(measure.family(keeper)) > 1
    ours, theirs, unwinding = ((new - old) / seconds / 1e7 for new, old in zip(after, before, strict=True))
    return {
        "% of a core without": round(theirs, 2),
        "more with": round(ours - theirs, 2),
        "of that unwinding": round(unwinding, 2),
        "MB more": round(more_mb + maps_mb, 1),
        "unwinder running": has_unwinder,
        "records with both stacks": "{} of {}".format(*named(scratch / "with")),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("words", nargs="*", help="only the loads whose names have one of these")
    given = parser.parse_args()
    os.environ["STALLSCOPE_INSPECT"] = f"pid:{os.getpid()}"
    with tempfile.TemporaryDirectory(dir="/var/tmp") as built:
        sources = (
            Path(__file__).with_name("Queues.java"),
            Path(__file__).parents[1] / "tests/collector/pools/Kitchen.java",
        )
        subprocess.run(["javac", "-d", build(Path(built)), *sources], check=True)
        for name, load in loads(Path(built)).items():
            if not given.words or any(word in name for word in given.words):
                with tempfile.TemporaryDirectory() as scratch:
                    print(f"{name}: {json.dumps(measured(*load, given.seconds, Path(scratch)))}", flush=True)


if __name__ == "__main__":
    main()
