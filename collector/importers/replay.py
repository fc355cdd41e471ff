"""Plays a scheduler trace through the pipeline that accounts for live hosts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import IO, Protocol

import numpy as np

from stallscope.collector.core.events import take
from stallscope.collector.core.groups import run_starts
from stallscope.collector.importers import marks as mark
from stallscope.collector.importers import records
from stallscope.collector.importers.impostors import Impostors
from stallscope.collector.importers.ktr_switches import SwitchJoiner
from stallscope.collector.importers.lines import Lines
from stallscope.collector.importers.lookahead import Lookahead
from stallscope.collector.importers.recorded import TraceHost, active_probes, not_recorded, probe_states
from stallscope.collector.importers.sorter import Sorter
from stallscope.collector.importers.survey import TEN_MINUTES_NS, UTC_FROM_NS, Survey
from stallscope.collector.importers.task_states import state_table
from stallscope.collector.importers.trace import Trace
from stallscope.collector.importers.translator import Translator
from stallscope.collector.pipeline import Pipeline, Shipper
from stallscope.collector.probes.priorities import probe as priorities
from stallscope.collector.probes.sched import probe as sched
from stallscope.collector.probes.workqueues.builder import Workqueues
from stallscope.collector.probes.workqueues.events import TraceSource
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.collector.settings import Settings
from stallscope.common.prefetch import prefetched
from stallscope.schemas.batch import Batch, Encoded
from stallscope.schemas.columns import Retention
from stallscope.schemas.rows import Array, Rows

# The window's length in seconds, by how many ten-minute spans have events: never many thousand windows.
WINDOWS = ((7, 1), (61, 10), (361, 60))
_BLOCKS_AHEAD = 2


class Parser(Protocol):
    def parse(self, chunks: Iterable[Lines]) -> Iterator[Array]: ...


class SchedulerTrace(Trace):
    def __init__(self, chunks: Iterable[Lines], parser: Parser, survey: Survey, scratch: IO[bytes]) -> None:
        self._survey, self._sorter = survey, Sorter(scratch)
        for parsed in parser.parse(chunks):
            self._sorter.add(survey.add(parsed))
        survey.finish()
        self._lookahead = Lookahead(survey)
        if survey.source != "ktr":
            for _, blocks in self._runs():
                self._lookahead.add_run(blocks)
            self._lookahead.finish(block for _, block in self._blocks())
        self._probes = active_probes(survey, self._lookahead.completeness)
        contents = {
            "switches": survey.switches,
            "wake-ups": (survey.kinds[records.WAKEUP] or survey.kinds[records.WAKING])
            + survey.kinds[records.WAKEUP_NEW],
            "interrupts": survey.kinds[records.IRQ_EXIT] * bool(survey.layers),
            "work items": survey.kinds[records.WORK_END] * survey.has(records.WORK_START),
        }
        super().__init__(
            *(survey.source, survey.digest, survey.first, survey.last, survey.damage, contents),
            clock_offset=0 if survey.first >= UTC_FROM_NS else survey.clock_offset,
            named_host=survey.header.get("hostname", ""),
            skipped=dict(survey.skipped.most_common()),
            lost=survey.lost,
            not_recorded=not_recorded(self._probes),
            advice=self._lookahead.completeness.advice(),
        )

    @property
    def is_empty(self) -> bool:
        return not self._probes

    def _batches(self, host: str, clock_offset: int) -> Iterator[Batch]:
        spans = len(self._survey.active_spans)
        window_ns = next((seconds * 10**9 for most, seconds in WINDOWS if spans <= most), TEN_MINUTES_NS)
        settings = Settings(host, window_ns, keep=True)
        unreadable, done = self.damage.inside.count, 0
        for start, blocks in self._runs():
            context = Context(TraceHost(self._survey), probe_states(self._probes))
            context.losses["collector", "unreadable_line"], unreadable = unreadable, 0
            # Not the run as which a release that took it for a whole trace stored it, with other rows.
            run_id = self._run_id(
                host + " partial" * bool(self._lookahead.completeness.lacks()), start + clock_offset
            )
            run = _Run(
                self._survey, self._lookahead.impostors, settings, run_id, context, start, clock_offset
            )
            for block in blocks:
                yield from run.play(block, self._lookahead.marks(block, done))
                done += len(block)
            yield from run.finish()

    def _runs(self) -> Iterator[tuple[int, Iterator[Array]]]:
        """Each one's start and blocks. A long silence is taken for time that was not traced."""
        with prefetched(self._blocks(), _BLOCKS_AHEAD) as blocks:
            for start, pairs in groupby(blocks, itemgetter(0)):
                yield start, map(itemgetter(1), pairs)

    def _blocks(self) -> Iterator[tuple[int, Array]]:
        survey = self._survey
        blocks, states = self._sorter.blocks(), state_table(survey.state_codes)
        if survey.source == "ktr":
            blocks = SwitchJoiner(exported=survey.first >= UTC_FROM_NS).joined(blocks)
        start = last = -2 * TEN_MINUTES_NS
        for block in filter(len, blocks):
            # A gap can begin before the first event.
            block["time"] = times = np.clip(block["time"], survey.first, survey.last)
            switches = np.flatnonzero(block["kind"] == records.SWITCH)
            block["flags"][switches] = states.take(block["flags"][switches])
            for part in np.split(block, np.flatnonzero(np.diff(times) > TEN_MINUTES_NS) + 1):
                if int(part["time"][0]) - last > TEN_MINUTES_NS:
                    start = int(part["time"][0])
                last = int(part["time"][-1])
                yield start, part


class _Outbox(Shipper):
    """Shipper and sink in one. It does not encode, since the import would only decode again."""

    def __init__(self, settings: Settings, run: int) -> None:
        super().__init__(settings, run, self)
        self.batches: list[Batch] = []

    def ship(self, tables: Sequence[Rows], retention: Retention, clock_offset: int) -> None:
        if filled := [rows for rows in tables if len(rows)]:
            header = self._next_header(retention, clock_offset)
            self.batches.append(Batch(header, filled))
            self.sent[header.tier] += 1

    def take(self) -> list[Batch]:
        taken, self.batches = self.batches, []
        return taken

    def put(self, batch: Encoded) -> None:
        raise AssertionError("nothing is encoded")

    def take_losses(self) -> Counter[str]:
        return Counter()


class _Run:
    def __init__(
        self,
        survey: Survey,
        impostors: Impostors,
        settings: Settings,
        run: int,
        context: Context,
        start: int,
        offset: int,
    ) -> None:
        self._work_names = work_names = TraceSource(
            survey.has(records.WORK_ACTIVATE) and not survey.hides_work
        )
        builders: list[RowBuilder] = [*sched.row_builders(context), priorities.PriorityChanges()]
        if context.is_active("workqueues"):
            builders.append(Workqueues(context, work_names))
        self._context, self._outbox = context, _Outbox(settings, run)
        pipeline = Pipeline(settings, context, builders, self._outbox, start, lambda: offset)
        self._accountant, self._translator = pipeline.accountant, Translator(survey, impostors, work_names)
        self._window_ns, self._offset, self._last = settings.window_ns, offset, start

    def play(self, block: Array, marks: Array) -> Iterator[Batch]:
        accountant = self._accountant
        accountant.feed(self._translator.events(block, marks))
        accountant.feed(self._work_names.take_new_sites())
        gaps = take(block, np.flatnonzero(block["kind"] == records.LOST))
        losses = self._unreported(block, marks)
        for time, cpu, count, end in gaps[["time", "cpu", "ref", "wide"]].tolist():
            accountant.lose(cpu, time + 1, end)  # the event at `time` is the last that was kept
            losses.append((time, "collector", "trace_gap", count))
        for time, probe, name, count in sorted(losses):
            accountant.advance(time)  # so that the loss is counted in its own window
            self._context.losses[probe, name] += count
            yield from self._outbox.take()
        self._last = int(block["time"][-1])
        accountant.advance(self._last)
        yield from self._outbox.take()

    def _unreported(self, block: Array, marks: Array) -> list[tuple[int, str, str, int]]:
        """The accounting is spared the contradictions, so they are counted here, a window at a time."""
        losses = []
        for bit, probe in mark.LOSSES.items():
            times = block["time"][mark.has(marks, bit)]
            firsts = run_starts((times + self._offset) // self._window_ns)
            counts = np.diff(firsts, append=len(times)).tolist()
            losses += [
                (time, probe, "unreported", n) for time, n in zip(times[firsts].tolist(), counts, strict=True)
            ]
        return losses

    def finish(self) -> list[Batch]:
        self._accountant.finish(self._last + 1)
        return self._outbox.take()
