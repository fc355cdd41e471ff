"""What history costs to keep, to roll up and to ask, on a simulated fleet. Recording needs root.

python -m benchmarks.history --keep DIR [disk] [rolling] [hour] [week] [quarter] [tenfold] [released]

DIR keeps the recording and the stores, which take about 16 GB, and later runs reuse them.
`released` compares with c67246a, which it takes from this repository's history.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.long_history import begin_runs_earlier, repeat_hour
from benchmarks.recorded_host import SERVICE, WINDOW_NS, WINDOW_S, record, table
from benchmarks.varied_fleet import VariedFleet, host_name
from stallscope.common.times import DAY, HOUR, MINUTE, SECOND
from stallscope.schemas.columns import Lifetime, Retention
from stallscope.schemas.migrations import stored_tables
from stallscope.schemas.rollups import FINE, HOURLY
from stallscope.schemas.tables import all_tables
from stallscope.store import open_store
from tests.tracing import STALLSCOPE, stallscope, wait_until

COMMANDS = [
    "thieves",
    "compare",
    "why",
    "rds",
    *(f"{c} --comm {SERVICE}" for c in ("thieves", "compare", "why")),
]
HOSTS = 200
_UNROLLED_S = 180  # the newest rows, on average
_WINDOWS = (3600 + _UNROLLED_S) // WINDOW_S
_HUNDRED, _ONE = "host < 'host100'", "host = 'host100'"  # that one runs everything
_RELEASE = "c67246a"


def show(**figures):
    print(json.dumps(figures), flush=True)


def settle(store):
    for _ in range(3):
        wait_until(lambda: not store.query("SELECT 1 FROM system.merges"), "merges", 3600)
        time.sleep(0.2)


def ingest(store, fleet, windows):
    """As an aggregator would: an insert for each window, and a roll-up after each period. Merges count."""
    began, rolling = time.process_time(), 0
    for window in range(windows):
        store.insert([fleet.batch(host, window) for host in range(fleet.hosts)])
        if (window + 1) * WINDOW_NS % (FINE * MINUTE) == 0:
            settle(store)
            _merges(store, "STOP")  # or those of rows would be charged to the roll-up
            before = time.process_time()
            _roll_up(store, whole_hour=(window + 1) * WINDOW_NS % HOUR == 0)
            settle(store)
            rolling += time.process_time() - before
            _merges(store, "START")
    settle(store)
    ingest_s = time.process_time() - began - rolling
    (rows,) = store.query("SELECT count() AS n FROM thread_windows_data")
    show(
        hosts=fleet.hosts,
        thread_rows=rows["n"],
        ingest_cpu_s=round(ingest_s),
        rolling_share=round(rolling / ingest_s, 3),
    )


def _merges(store, verb):
    for name in all_tables():
        store.connection.engine.execute(f"SYSTEM {verb} MERGES {name}_data")


def _roll_up(store, whole_hour):
    """These times are past, so nothing else would keep an unfinished hour from being made again and again."""
    for _ in store.rolling_up(everything=True):
        if not whole_hour and not store.query(
            f"SELECT 1 FROM periods WHERE minutes = {FINE} AND dirty LIMIT 1"
        ):
            break


class Bench:
    def __init__(self, options):
        self.folder, self.rounds, self.only = options.keep, options.rounds, options.only
        self.recorded, self.store = record(self.folder / "recording"), self.folder / "fleet"
        self.start_ns = self._once("start", lambda: time.time_ns() // HOUR * HOUR - 2 * HOUR)
        self.end_s = (self.start_ns + _WINDOWS * WINDOW_NS) // SECOND

    def _once(self, name, make):
        if not (path := self.folder / f"{name}.json").exists():
            path.write_text(json.dumps(make()))
        return json.loads(path.read_text())

    def _filled(self, name, fill):
        def in_store():
            with open_store(str(self.store), create=True) as store:
                fill(store)
                settle(store)

        self._once(name, in_store)

    def _hour(self):
        self._filled(
            "hour", lambda store: ingest(store, VariedFleet(self.recorded, HOSTS, self.start_ns), _WINDOWS)
        )

        # A batch can have rows from before its window, and then dirties an hour that was just rolled up.
        until = self.start_ns + HOUR
        self._filled("late", lambda store: list(store.rolling_up(until=until, everything=True)))
        self._filled("runs", lambda store: begin_runs_earlier(store, 100))

    def _repeated(self, name, hosts, hours, fine=True):
        self._hour()
        self._filled(name, lambda store: repeat_hour(store, self.start_ns, hosts, hours, fine))

    def _ask(self, case, *options, commands=COMMANDS):
        """Times are against an open store. Memory is that of a command which opens the store itself."""
        asked = [[*command.split(), *map(str, options)] for command in commands if self.only in command]
        with open_store(str(self.store), serve=True) as store:
            settle(store)
            times = [timed(command, self.store, self.rounds) for command in asked]
        for command, figures in zip(asked, times, strict=True):
            show(case=case, command=" ".join(command), **figures, peak_mb=_peak_mb(command, self.store))

    def _since(self, ns):
        return f"--since={self.end_s - ns // SECOND}"

    def hour(self):
        self._hour()
        self._ask("floor", commands=["sql SELECT(1)"])
        self._ask("hour")
        self._ask("hour, to the second", self._since(HOUR), commands=COMMANDS[:4])

    def fill_week(self):
        self._repeated("week", _HUNDRED, range(1, 169))

    def week(self):
        self.fill_week()
        self._ask("week", "--host=host0*", self._since(7 * DAY))
        day = f"--baseline={self.end_s - 7 * 86_400}..{self.end_s - 6 * 86_400}"
        self._ask("week", "--host=host0*", day, commands=[f"compare --comm {SERVICE}"])

    def quarter(self):
        self._repeated("quarter", _ONE, range(1, 90 * 24 + 1))
        self._ask("quarter", "--host=host100", self._since(90 * DAY))

    def tenfold(self):
        self.fill_week()
        self._repeated("tenfold", _HUNDRED, range(169, 1681), fine=False)
        self._ask("tenfold", "--host=host0*", self._since(70 * DAY))

    def rolling(self):
        """A quarter of the fleet, on which each statement's fixed cost weighs more."""
        shutil.rmtree(self.folder / "rolling", ignore_errors=True)
        with open_store(str(self.folder / "rolling"), create=True) as store:
            ingest(store, VariedFleet(self.recorded, HOSTS // 4, self.start_ns), 3600 // WINDOW_S)

    def disk(self):
        """From the recording itself, as replayed rows compress better. An hour's rollups are a replay's."""
        period = FINE * MINUTE // WINDOW_NS
        first = int(table(self.recorded[0], "health")["time"][0])
        fleet = VariedFleet(self.recorded, 1, first // HOUR * HOUR)
        daily = dict.fromkeys((Lifetime.THREAD, Retention.SUMMARY, Lifetime.HISTORY), 0)
        for windows in (period, 360):
            shutil.rmtree(self.folder / "disk", ignore_errors=True)
            with open_store(str(self.folder / "disk"), create=True) as store:
                store.insert([fleet.batch(0, window) for window in range(windows)])
                list(store.rolling_up(everything=True))
                days, parts = store.retention(), store.query(_PARTS)
            for kept in (each for each in stored_tables() if each.expires_from):
                for part in (part for part in parts if part["table"] == kept.name):
                    if part["partition"].startswith(f"({HOURLY},") == (windows != period):
                        size = part["size"] * DAY // (windows * WINDOW_NS)
                        daily[kept.lifetime or Retention.SUMMARY] += size
                        show(
                            table=kept.name,
                            rows=part["n"],
                            row_bytes=round(part["size"] / part["n"]),
                            mb_a_day=round(size / 1e6, 1),
                        )
        show(**{f"{kind.name.lower()}_mb_a_day": round(size / 1e6) for kind, size in daily.items()})
        for span in (90, 365):
            show(
                days=span,
                gb=round(sum(size * min(span, days[kind]) for kind, size in daily.items()) / 1e9, 2),
            )

    def released(self):
        """The same rows of 20 hosts, in a store of that release. Both stores are open."""
        self._hour()
        source, old = self.folder / _RELEASE, self.folder / "released"
        old_command = ["env", f"PYTHONPATH={source}/src", sys.executable, "-P", "-m", "stallscope"]
        self._once("released", lambda: _fill_released(source, old_command, self.store, old))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with (
            subprocess.Popen([*old_command[:-2], "-c", _HOLD, old], **pipes) as holder,
            open_store(str(self.store), serve=True),
        ):
            holder.stdout.readline()
            for command in COMMANDS[:4]:
                options = [command, "--host=host0[01]*", f"--since={self.start_ns // SECOND}", "--store"]
                both = [*old_command, *options, old], [STALLSCOPE, *options, self.store]
                pairs = [list(map(_seconds, both)) for _ in range(self.rounds)]
                then, now = (round(statistics.median(each), 2) for each in zip(*pairs, strict=True))
                show(case="released", command=command, then_s=then, now_s=now, ratio=round(now / then, 2))


_HOLD = "import stallscope, sys; held = stallscope.open(sys.argv[1]); print(flush=True); sys.stdin.read()"
_PARTS = """SELECT table, partition, sum(rows) AS n, sum(data_compressed_bytes) AS size FROM system.parts
    WHERE active AND database = currentDatabase() GROUP BY table, partition"""


def _fill_released(source, old_command, new, old):
    import chdb

    source.mkdir(exist_ok=True)
    archive = subprocess.run(["git", "archive", _RELEASE], capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    subprocess.run([*old_command, "migrate", "--store", old], check=True, capture_output=True)

    def run(store, statements):
        with chdb.connect(str(store / "clickhouse")) as engine:
            engine.query("USE stallscope")
            return [engine.query(each, "TabSeparated").bytes().decode() for each in statements]

    names = run(old, ["SHOW TABLES LIKE '%_data'"])[0].split()
    files = {name: old.parent / f"{name}.native" for name in names}
    chosen = f"host < '{host_name(20)}' AND toUInt32({{}}) > now() - INTERVAL 1 DAY"
    times = {"runs_data": "last", "imports_data": "now()"}
    run(
        new,
        [
            f"SELECT * FROM {n} WHERE {chosen.format(times.get(n, 'time'))}"
            f" INTO OUTFILE '{f}' TRUNCATE FORMAT Native"
            for n, f in files.items()
        ],
    )
    run(
        old,
        [
            f"INSERT INTO {n} FROM INFILE '{f}' FORMAT Native; OPTIMIZE TABLE {n} FINAL"
            for n, f in files.items()
            if f.stat().st_size
        ],
    )
    for file in files.values():
        file.unlink()


def timed(command, store, rounds):
    walls = []
    for _ in range(rounds):
        began = time.monotonic()
        stallscope(*command, "--store", store)
        walls.append(time.monotonic() - began)
    return {
        "median_s": round(statistics.median(walls), 2),
        "spread_s": [round(min(walls), 2), round(max(walls), 2)],
    }


def _seconds(command):
    began = time.monotonic()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.monotonic() - began


def _peak_mb(command, store):
    """Through a small parent, since a child's peak starts at that of the process that forked it."""
    script = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"""
    return int(
        subprocess.check_output([sys.executable, "-c", script, STALLSCOPE, *command, "--store", store])
    )


def main():
    cases = ["disk", "rolling", "hour", "released", "week", "quarter", "tenfold"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=cases)
    parser.add_argument("--keep", type=Path, required=True, metavar="DIR")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="only the commands that have this text")
    options = parser.parse_args()
    os.makedirs(options.keep, exist_ok=True)
    bench = Bench(options)
    for case in options.cases:
        getattr(bench, case)()


if __name__ == "__main__":
    main()
