"""A timeline as a page. The folder `page` holds its markup, style and scripts.

Names travel only as JSON, and the scripts set them only as text.
"""

from __future__ import annotations

import base64
import zlib
from typing import Any

import numpy as np

from stallscope.analysis.shared.result import Question
from stallscope.analysis.timeline.result.frame import Frame, before
from stallscope.analysis.timeline.result.holders import Holder, holders_in_waits
from stallscope.analysis.timeline.result.model import NO_PRIO, HostTimeline, Switches, Timeline
from stallscope.analysis.timeline.result.priorities import priority_changes
from stallscope.analysis.timeline.result.run_queues import queue_lengths
from stallscope.analysis.timeline.result.spans import Spans
from stallscope.analysis.timeline.result.switches import process_exits
from stallscope.common.text import plain
from stallscope.render.document import Document
from stallscope.schemas.rows import Array, Text
from stallscope.schemas.tables.sched import Cause, IrqKind, State, WakerKind

# Each uses only those before it while it loads.
_SCRIPTS = "data format holders raster tracks axis chart facts panel input address main"
_INTEGER_TYPES = ("i1", "i2", "i4")
_INTERVAL_COLUMNS = (
    *("thread", "start", "end", "state", "cpu", "began", "ended", "irq_ns", "throttled_ns", "prio"),
    *("task_state", "syscall", "reason", "frames", "user_frames", "waker_kind", "waker", "waker_name"),
)


def document(result: Switches, asked: Question) -> Document:
    timeline = result.timeline
    packer = _Packer(timeline.start)
    described = {
        "start": str(timeline.start),  # more digits than a JavaScript number holds
        "length": timeline.end - timeline.start,
        "warnings": [plain(warning) for warning in timeline.warnings],
        "noPrio": NO_PRIO,
        "enums": {
            kind.__name__: {item.name: item.value for item in kind}
            for kind in (State, Cause, IrqKind, WakerKind, Holder)
        },
        "hosts": [_host(packer, host, timeline) for host in timeline.hosts],
    }
    return Document(
        "Timeline",
        "timeline/page/page.html",
        {"described": described, "columns": packer.finish()},
        ["timeline/page/page.css"],
        [f"timeline/page/{name}.js" for name in _SCRIPTS.split()],
        fills_window=True,
        span=f"{result.range['since']}..{result.range['until']}",
    )


def _host(packer: _Packer, host: HostTimeline, timeline: Timeline) -> dict[str, Any]:
    intervals = host.intervals.only(*_INTERVAL_COLUMNS)
    intervals["earlier_ns"] = host.intervals["start"] - host.intervals["origin"]
    intervals["ends_process"] = process_exits(host)

    def gaps(spans: Spans) -> dict[str, Any]:
        return packer.frame(Frame(**spans.gaps(timeline.start, timeline.end)._asdict()))

    def queue(steps: Frame) -> dict[str, Any]:
        return packer.frame(Frame(start=steps["time"], threads=steps["length"]))

    queues = queue_lengths(host, timeline.start, timeline.end)
    return {
        "name": plain(host.name),
        "kernel": plain(host.kernel),
        "gaps": gaps(host.covered),
        "queue": queue(queues[None]),
        "cpus": [
            {
                "number": cpu,
                "blind": gaps(known),
                "queue": queue(queues[cpu]),
                "holders": packer.frame(holders_in_waits(host, cpu)),
            }
            for cpu, known in host.known.items()
        ],
        "threads": packer.frame(host.threads.only("pid", "tid", "comm", "cgroup", "process", "selected")),
        "intervals": packer.frame(intervals),
        "interrupts": packer.frame(
            host.interrupts.only("cpu", "start", "end", "kind", "irq", "name", "handled")
        ),
        "priorities": packer.frame(priority_changes(host)),
        "work": packer.frame(
            host.work.only("thread", "start", "end", "cpu", "wait_ns", "workqueue", "function")
        ),
        "rds": packer.frame(host.rds.only("connection", "start", "end", "messages", "bytes", "errors")),
    }


class _Packer:
    """Puts all columns in one compressed block for data.js, each in the narrowest type that holds it."""

    def __init__(self, origin: int) -> None:
        self._origin, self._size = origin, 0
        self._compressor = zlib.compressobj(3)
        self._compressed: list[bytes] = []

    def frame(self, frame: Frame) -> dict[str, Any]:
        columns = {}
        for name, values in frame.columns.items():
            if isinstance(values, Text):
                used = values.trimmed()
                columns[name] = self._column(used.codes) | {"words": [plain(word) for word in used.words]}
            elif name == "start":  # from the row before, which is mostly no time at all
                columns[name] = self._column(values - before(frame.columns.get("end", values), self._origin))
            else:
                columns[name] = self._column(values - frame["start"] if name == "end" else values)
        return {"rows": len(frame), "columns": columns}

    def _column(self, values: Array) -> dict[str, Any]:
        largest = max(int(values.max(initial=0)), -int(values.min(initial=0)))
        kind = next((kind for kind in _INTEGER_TYPES if largest <= np.iinfo(kind).max), "f8")
        raw = values.astype(f"<{kind}").tobytes()
        raw += bytes(-len(raw) % 8)  # a typed array must start at a multiple of its width
        self._compressed.append(self._compressor.compress(raw))
        self._size += len(raw)
        return {"type": kind, "at": self._size - len(raw)}

    def finish(self) -> str:
        return base64.b64encode(b"".join([*self._compressed, self._compressor.flush()])).decode()
