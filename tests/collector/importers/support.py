"""Small traces written out, and what the importer makes of them, with no store."""

import io
import tempfile
from collections import Counter
from datetime import UTC
from pathlib import Path

from stallscope.collector.core.events import join
from stallscope.collector.importers.detect import read_trace
from stallscope.collector.importers.lines import Lines
from stallscope.collector.importers.linux_text import DIALECTS, LinuxParser
from stallscope.collector.importers.survey import Survey
from stallscope.collector.importers.trace import UNDATED_ZERO_NS
from stallscope.schemas.batch import encode

SAMPLES = Path(__file__).with_name("samples")
US = 1000
ORIGIN_NS = UNDATED_ZERO_NS + 100 * 10**9
NAMES = {0: "swapper", 1: "one", 2: "two", 3: "three", **{tid: f"t{tid}" for tid in range(4, 9)}}


class Imported:
    def __init__(self, text, zone=UTC, **placing):
        data = text if isinstance(text, bytes) else "".join(text).encode()
        with tempfile.TemporaryFile() as scratch:
            self.trace = read_trace(io.BytesIO(data), "trace.txt", zone, scratch)
            self.batches = list(self.trace.batches(**placing))

    def encoded(self):
        return [encode(batch) for batch in self.batches]

    def rows(self, table):
        tables = (rows for batch in self.batches for rows in batch.tables if rows.table.name == table)
        return [row for rows in tables for row in rows.records()]

    def intervals(self, tid):
        rows = [row for row in self.rows("thread_intervals") if row["tid"] == tid]
        return sorted(rows, key=lambda row: row["time"])

    def life(self, tid):
        """States, and their lengths in whole microseconds. Pieces are joined."""
        life = []
        for row in self.intervals(tid):
            if life and life[-1][0] == row["state"]:
                life[-1][1] += row["duration_ns"]
            else:
                life.append([row["state"], row["duration_ns"]])
        return [(state, ns // US) for state, ns in life if ns >= US]

    def thieves(self, tid):
        stolen = Counter()
        for row in self.rows("thread_windows"):
            for thief in row["thieves"] if row["tid"] == tid else ():
                stolen[thief["name"] or thief["kind"]] += thief["ns"]
        return {name: ns // US for name, ns in stolen.items() if ns >= US}

    def losses(self):
        lost = Counter()
        for row in self.rows("health"):
            for loss in row["losses"]:
                lost[loss["name"]] += loss["count"]
        return lost

    def probe(self, name):
        return next(probe for probe in self.rows("health")[0]["probes"] if probe["name"] == name)


def parsed(text, dialect=DIALECTS[0]):
    """The records of the lines that can be read."""
    return join(list(LinuxParser(dialect, Survey(dialect.name)).parse([Lines(1, text)])))


def line(us, current, event, cpu=0, flags="d..2."):
    """At this many microseconds after 100 s."""
    seconds = f"{100 + us // 10**6}.{us % 10**6:06}"
    return f"{NAMES.get(current, 'task'):>16}-{current:<7} [{cpu:03}] {flags} {seconds}: {event}\n"


def switch(us, old, state, new, cpu=0, flags="d..2.", names=NAMES):
    leaving = f"prev_comm={names.get(old, 'task')} prev_pid={old} prev_prio=120 prev_state={state}"
    arriving = f"next_comm={names.get(new, 'task')} next_pid={new} next_prio=120"
    return line(us, old, f"sched_switch: {leaving} ==> {arriving}", cpu, flags)


def wake(us, current, tid, target=0, cpu=0, flags="d..2.", event="sched_wakeup"):
    text = f"{event}: comm={NAMES.get(tid, 'task')} pid={tid} prio=120 target_cpu={target:03}"
    return line(us, current, text, cpu, flags)


# Thread 1 runs 10 us, sleeps 20, waits 40 behind thread 2 and runs 30.
BASIC = [
    switch(0, 0, "R", 1),
    switch(10, 1, "S", 2),
    wake(30, 2, 1),
    switch(70, 2, "R+", 1),
    switch(100, 1, "D", 2),
]
BASIC_LIFE = [("run", 10), ("sleep", 20), ("wait", 40), ("run", 30)]


def ktr(us, cpu, thread, state, more=""):
    return (
        f'{cpu} {100 * 10**9 + us * US} KTRGRAPH group:"thread", id:"{thread}", state:"{state}", '
        f"attributes: prio:120{more}\n"
    )


IDLE0, IDLE1 = "idle/idle: cpu0 tid 100003", "idle/idle: cpu1 tid 100004"
DD, INTR = "dd/dd tid 100101", "intr/swi4: clock (0) tid 100020"
# As schedgraph.d prints: one CPU's buffer after the other's.
FREEBSD = [
    ktr(0, 0, IDLE0, "idle"),
    ktr(1, 0, DD, "running"),
    ktr(10, 0, DD, "sleep", ', wmesg:"biord", lockname:"(null)"'),
    ktr(11, 0, IDLE0, "running"),
    ktr(48, 0, DD, "runq rem", f', linkedto:"{IDLE0}"'),
    ktr(50, 0, IDLE0, "idle"),
    ktr(51, 0, DD, "running"),
    ktr(70, 0, DD, "proc exit").replace("120", "td"),
    ktr(80, 0, DD, "exit").replace("120", "td"),
    ktr(81, 0, IDLE0, "running"),
    ktr(20, 1, IDLE1, "idle"),
    ktr(21, 1, INTR, "running"),
    ktr(30, 1, DD, "runq add", f', linkedto:"{INTR}"'),
    f'1 {100 * 10**9 + 31 * US} KTRGRAPH group:"load", id:"CPU 0 load", counter:"1", attributes: "none"\n',
    ktr(40, 1, INTR, "iwait", ', wmesg:"(null)", lockname:"(null)"'),
    ktr(41, 1, IDLE1, "running"),
]

FUNCCOUNT = """\
--- 2022 Oct  6 23:52:26 ---
[<10.0.0.1,10.0.0.2,4> 04send_cqe_handler] 7
[<10.0.0.1,10.0.0.2,4> 01send_msg] 100
[<10.0.0.1,10.0.0.2,4> 02send_xmits] 115
--- 2022 Oct  6 23:52:36 ---
[<10.0.0.1,10.0.0.2,4> 01send_msg] 0
[<10.0.0.1,10.0.0.3,0> 03ib_xmits] 25
--- 2022 Oct  6 23:52:39 ---
[<10.0.0.1,10.0.0.2,4> 01send_msg] 30
[<10.0.0.1,10.0.0.2,4> 02send_xmits] 31
"""
