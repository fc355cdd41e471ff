"""What the first pass learns about a whole trace."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from stallscope.collector.core.events import LAYER_SHIFT, Layer
from stallscope.collector.importers import _native, records
from stallscope.collector.importers.lines import Damage
from stallscope.collector.importers.records import ANY_CPU, TID_LIMIT, Names
from stallscope.collector.importers.sparse import sparse_zeros
from stallscope.common.errors import StallscopeError
from stallscope.schemas.rows import Array, printable

TEN_MINUTES_NS = 600 * 10**9
MOST_ACTIVE_SPANS = 10_000
UTC_FROM_NS = 10**18  # the year 2001: no host has been up for that long
_MOST_HANDLERS = 16
_SEVERAL_PIDS = TID_LIMIT
# As in native/survey.h and native/record.h.
_TALLY = np.dtype(
    [
        ("kinds", "<i8", 256),
        *[(name, "<i8") for name in ("lost", "disagreeing", "first", "last")],
        ("digest", "<u8"),
        *[(name, "?", ANY_CPU) for name in ("cpus", "cpus_with_lines", "named_cpus")],
        ("states", "?", 256),
        *[(name, "?") for name in ("is_ktr", "has_flags", "hides_work", "has_pids")],
        ("pids", "<u4", TID_LIMIT + 1),
    ],
    align=True,
)
_SKIPPED, _ENTRY, _EXIT, _SPAN = range(4)
_NOTE_SHIFT = 60
_TRAITS = np.dtype("<u4, <u4, ?, ?, ?, ?", align=True)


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
        self.has_pids = False
        self._tally = sparse_zeros(1, _TALLY)
        self._tally["first"], self._tally["is_ktr"] = self.first, source == "ktr"

    def add(self, parsed: Array) -> Array:
        """Returns the records that the later passes need, in the memory of `parsed`."""
        notes = np.empty(2 * len(parsed), np.uint64)
        kept, noted = _native.survey(self._tally, parsed, notes)
        notes, counts = np.unique(notes[:noted], return_counts=True)
        for note, count in zip(notes.tolist(), counts.tolist(), strict=True):
            sort, value = divmod(note, 1 << _NOTE_SHIFT)
            if sort == _SKIPPED:
                self.skipped[printable(self.names.text[value])] += count
            elif sort == _SPAN:
                self.active_spans.add(value)
            else:
                self._add_edge(records.IRQ_ENTER if sort == _ENTRY else records.IRQ_EXIT, value)
        if len(self.active_spans) > MOST_ACTIVE_SPANS:
            raise StallscopeError(
                f"The trace's events are spread over more than {MOST_ACTIVE_SPANS // 144} days",
                "Check that its clock counts seconds, or import it in parts",
            )
        return parsed[:kept]

    def _add_edge(self, edge: int, source_and_name: int) -> None:
        source, name = divmod(source_and_name, 1 << 32)
        self._edges.add((edge, source >> LAYER_SHIFT))
        if name and len(self.handlers[source]) < _MOST_HANDLERS:
            self.handlers[source].add(printable(self.names.text[name]))

    def finish(self) -> None:
        """Most of the survey is known only after this."""
        tally = self._tally[0]
        self.kinds += Counter(dict(enumerate(tally["kinds"].tolist())))
        self.first, self.last = int(tally["first"]), int(tally["last"])
        self.lost, self.digest = int(tally["lost"]), int(tally["digest"])
        self.cpus, self.cpus_with_lines, self.named_cpus, self.state_codes = (
            set(np.flatnonzero(tally[name]).tolist())
            for name in ("cpus", "cpus_with_lines", "named_cpus", "states")
        )
        self.has_flags, self.hides_work, self.has_pids = (
            bool(tally[name]) for name in ("has_flags", "hides_work", "has_pids")
        )

    def traits(self) -> Array:
        """What the loops in `native/` need to know."""
        kinds, layers = (sum(1 << bit for bit in bits) for bits in (self.kinds, self.layers))
        truths = self.switches > 0, self.trusts_current, self.knows_irq_context, len(self.cpus_with_lines) > 1
        return np.array([(kinds, layers, *truths)], _TRAITS)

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
        return int(self._tally["disagreeing"][0]) * 20 <= self.kinds[records.SWITCH]

    def pids(self, tids: Array) -> Array:
        """0 if not recorded, or if the tid has served several processes."""
        found: Array = self._tally["pids"][0, tids] % _SEVERAL_PIDS * self.trusts_current
        return found
