"""What the first pass learns about a whole trace."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from stallscope.collector.core.events import LAYER_SHIFT, Layer, join, take
from stallscope.collector.core.tally import distinct
from stallscope.collector.importers import records
from stallscope.collector.importers.lines import Damage
from stallscope.collector.importers.records import TID_LIMIT, IrqContext, Names
from stallscope.common.errors import StallscopeError
from stallscope.schemas.rows import Array, printable

TEN_MINUTES_NS = 600 * 10**9
MOST_ACTIVE_SPANS = 10_000
UTC_FROM_NS = 10**18  # the year 2001: no host has been up for that long
_MOST_HANDLERS = 16
_SEVERAL_PIDS = TID_LIMIT
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Survey:
    def __init__(self, source: str) -> None:
        self.source = source
        self.names = Names()
        self.damage = Damage()
        self.header: dict[str, str] = {}
        self.clock_offset: int | None = None  # UTC less the trace's clock, if the trace says
        self.kinds: Counter[int] = Counter()
        self.skipped: Counter[str] = Counter()
        self.lost = 0
        self.first, self.last = 2**63 - 1, 0
        self.active_spans: set[int] = set()  # the ten-minute spans of the clock that have events
        self.cpus: set[int] = set()
        self.cpus_with_lines: set[int] = set()  # with lines of any kind, read or skipped
        self.named_cpus: set[int] = set()  # by wake-ups and migrations
        self.online_cpus = self.opened_cpus = 0  # by the header: the host's, and those that perf recorded
        self.state_codes: set[int] = set()
        self.handlers: defaultdict[int, set[str]] = defaultdict(set)  # by device interrupt
        self.has_flags = self.hides_work = False
        self.digest = 0  # of the records, in whatever order
        self._edges: set[tuple[int, int]] = set()  # kinds of interrupt event, and their layers
        self._pids = np.zeros(TID_LIMIT, np.uint32)  # only the pages that are written take memory
        self.has_pids = False
        self._disagreeing = 0

    def add(self, parsed: Array) -> Array:
        """Returns the records that the later passes need."""
        skipped = parsed["kind"] == records.SKIPPED
        for code, count in zip(*np.unique(parsed["name"][skipped], return_counts=True), strict=True):
            self.skipped[printable(self.names.text[code])] += int(count)
        kept = take(parsed, np.flatnonzero(~skipped))
        kind = np.ascontiguousarray(kept["kind"])
        self.kinds += Counter(dict(enumerate(np.bincount(kind).tolist())))
        self.lost += int(kept["ref"][kind == records.LOST].sum())
        self.cpus.update(np.flatnonzero(np.bincount(kept["cpu"])).tolist())
        self.cpus_with_lines.update(np.flatnonzero(np.bincount(parsed["cpu"])).tolist())
        queueing = (kind >= records.WAKING) & (kind <= records.MIGRATE)
        for cpus in (kept["arg"][queueing], kept["ref"][kind == records.MIGRATE].astype(np.uint16)):
            self.named_cpus.update(np.flatnonzero(np.bincount(cpus)).tolist())
        self.hides_work |= not kept["wide"][(kind >= records.WORK_QUEUE) & (kind <= records.WORK_END)].all()
        self.has_flags |= bool((kept["context"] != IrqContext.UNKNOWN).any())
        switches = np.flatnonzero(kind == records.SWITCH)
        self.state_codes.update(np.flatnonzero(np.bincount(kept["flags"][switches])).tolist())
        current = kept["current"][switches]
        self._disagreeing += int(np.count_nonzero((current >= 0) & (current != kept["tid"][switches])))
        self._add_times(kept["time"][kind != records.LOST])
        self._add_interrupts(kept, kind)
        self._add_pids(kept)
        self._add_to_digest(kept, kind)
        return kept

    def _add_times(self, times: Array) -> None:
        if len(times):
            self.first, self.last = min(self.first, int(times.min())), max(self.last, int(times.max()))
            self.active_spans.update(distinct(times // TEN_MINUTES_NS).tolist())
        if len(self.active_spans) > MOST_ACTIVE_SPANS:
            raise StallscopeError(
                f"The trace's events are spread over more than {MOST_ACTIVE_SPANS // 144} days",
                "Check that its clock counts seconds, or import it in parts",
            )

    def _add_interrupts(self, kept: Array, kind: Array) -> None:
        for edge in (records.IRQ_ENTER, records.IRQ_EXIT):
            rows = np.flatnonzero(kind == edge)
            for pair in distinct(kept["ref"][rows] << 32 | kept["other_name"][rows]).tolist():
                source, name = divmod(pair, 1 << 32)
                self._edges.add((edge, source >> LAYER_SHIFT))
                if name and len(self.handlers[source]) < _MOST_HANDLERS:
                    self.handlers[source].add(printable(self.names.text[name]))

    def _add_pids(self, kept: Array) -> None:
        rows = np.flatnonzero((kept["pid"] > 0) & (kept["current"] > 0))
        tids, pids = kept["current"][rows], kept["pid"][rows]
        earlier = self._pids[tids]
        self._pids[tids] = pids
        self._pids[tids[(self._pids[tids] != pids) | ((earlier > 0) & (earlier != pids))]] = _SEVERAL_PIDS
        self.has_pids |= len(rows) > 0

    def _add_to_digest(self, kept: Array, kind: Array) -> None:
        if self.source != "ktr" and (moves := kind == records.MIGRATE).any():
            # Stores know a trace by its digest, which never covered where a migration came from.
            kept = join([kept])
            kept["ref"][moves] = 0
        words = kept.view("<u8").reshape(-1, kept.itemsize // 8)
        mixed = np.zeros(len(kept), np.uint64)
        for column in (0, *range(2, words.shape[1])):  # all but `order`, which blank lines would change
            mixed = (mixed ^ words[:, column]) * _MIXER
            mixed ^= mixed >> np.uint64(29)
        self.digest = (self.digest + int(mixed.sum())) % 2**64

    def has(self, *kinds: int) -> bool:
        return any(self.kinds[kind] for kind in kinds)

    @property
    def switches(self) -> int:
        return self.kinds[records.SWITCH] + self.kinds[records.ON_CPU]

    @property
    def layers(self) -> list[Layer]:
        """The kinds of interrupt of which the trace has both entries and exits."""
        return [n for n in Layer if {(records.IRQ_ENTER, n), (records.IRQ_EXIT, n)} <= self._edges]

    @property
    def sees_timer(self) -> bool:
        """On x86 the timer is a vector; elsewhere it is a device."""
        named = any("timer" in name for names in self.handlers.values() for name in names)
        return Layer.VECTOR in self.layers or (Layer.DEVICE in self.layers and named)

    @property
    def knows_irq_context(self) -> bool:
        """Whether an event in an interrupt can be told from one in the task that the interrupt hit."""
        return self.has_flags or (self.sees_timer and {Layer.SOFTIRQ, Layer.DEVICE} <= set(self.layers))

    @property
    def trusts_current(self) -> bool:
        """In a pid namespace, perf starts each line with ids that are not those in the events."""
        return self._disagreeing * 20 <= self.kinds[records.SWITCH]

    def pids(self, tids: Array) -> Array:
        """0 if not recorded, or if the tid has served several processes."""
        found: Array = self._pids[tids] % _SEVERAL_PIDS * self.trusts_current
        return found
