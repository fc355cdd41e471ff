"""One run, from events to batches. Live probes and imported traces both feed its accountant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from stallscope.collector.core.accountant import Accountant, Wanted
from stallscope.collector.core.slices import ClosedWindow, Slice, bytes_in
from stallscope.collector.delivery.sink import Sink
from stallscope.collector.row_builder import Context, RowBuilder, detail_rows
from stallscope.collector.settings import DetailMode, Settings
from stallscope.collector.worker import Job
from stallscope.common.version import __version__
from stallscope.schemas.batch import Batch, Header, encode_split
from stallscope.schemas.columns import Retention, Tier
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.health import HEALTH


class Shipper:
    """Numbers, encodes and hands over a run's batches."""

    def __init__(self, settings: Settings, run: int, sink: Sink) -> None:
        self._settings, self._run, self._sink = settings, run, sink
        self.sent: Counter[Tier] = Counter()

    def ship(self, tables: Sequence[Rows], retention: Retention, clock_offset: int) -> None:
        header = self._next_header(retention, clock_offset)
        for encoded in encode_split(Batch(header, tables)):
            self._sink.put(encoded)
            self.sent[header.tier] += 1

    def _next_header(self, retention: Retention, clock_offset: int) -> Header:
        tier = Tier.SUMMARY if retention is Retention.SUMMARY else Tier.DETAIL
        retention = Retention.KEEP if self._settings.keep else retention
        return Header(self._settings.host, self._run, tier, self.sent[tier], retention, clock_offset)

    def take_losses(self) -> Counter[str]:
        return self._sink.take_losses()


@dataclass
class Totals:
    """Over all the windows that have closed."""

    windows: int = 0
    events: int = 0
    losses: Counter[str] = field(default_factory=Counter)


class SliceKeeper(Protocol):
    """It gets each slice, and decides what becomes of its detail."""

    wanted: Wanted

    def start_at(self, start: int, clock_offset: int) -> None: ...

    def on_slice(self, sliced: Slice) -> None: ...


class Pipeline:
    """`hand_over` gets the jobs that make and ship rows, as `Worker.put` does."""

    def __init__(
        self,
        settings: Settings,
        context: Context,
        builders: Sequence[RowBuilder],
        shipper: Shipper,
        start: int,
        clock_offset: Callable[[], int],
        warm_up_from: int | None = None,
        recorder: SliceKeeper | None = None,
        hand_over: Callable[[Job, int, bool], object] = lambda job, nbytes, at_once: job(),
    ) -> None:
        self._settings, self._context, self._builders, self._shipper = settings, context, builders, shipper
        self._hand_over = hand_over
        self.totals = Totals()
        wanted = recorder.wanted if recorder else Wanted(detail=settings.detail is DetailMode.ALWAYS)
        self._take_slice = recorder.on_slice if recorder else self._ship_detail
        self._wants_slices = wanted != Wanted()
        if recorder:
            recorder.start_at(start, clock_offset())
        self.accountant = Accountant(
            self,
            context.core,
            context.host.cgroup_path,
            wanted,
            start,
            settings.window_ns,
            clock_offset,
            warm_up_from,
        )

    def on_slice(self, sliced: Slice) -> None:
        if self._wants_slices:
            nbytes = bytes_in(sliced.tables) + (sliced.snapshot.state_bytes() if sliced.snapshot else 0)
            self._hand_over(
                partial(self._take_slice, sliced), nbytes, sliced.tables.keys() != {"tape", "oldest"}
            )

    def on_window(self, window: ClosedWindow) -> None:
        self._hand_over(partial(self._ship_window, window), bytes_in(window.tables), True)

    def _ship_detail(self, sliced: Slice) -> None:
        self._shipper.ship(detail_rows(self._builders, sliced), Retention.DETAIL, sliced.window.clock_offset)

    def _ship_window(self, window: ClosedWindow) -> None:
        tables = []
        for builder in self._builders:
            for rows in builder.close_window(window):
                tables.append(rows)
                window.rows[rows.table.name] = rows
        window.tables.clear()  # on a large host, encoding needs as much again
        self._shipper.ship([*tables, self._health(window)], Retention.SUMMARY, window.clock_offset)

    def _health(self, window: ClosedWindow) -> Rows:
        context = self._context
        losses = context.losses + window.losses
        losses.update({("collector", name): count for name, count in self._shipper.take_losses().items()})
        row = {
            "time": window.time,
            "window_ns": window.length,
            "kernel": context.host.kernel,
            "machine": context.host.machine,
            "cpus": len(context.host.online_cpus()),
            "version": __version__,
            "source": context.host.source,
            "detail": self._settings.detail.value,
            "last": window.last,
            "events": window.events,
            "detail_batches": self._shipper.sent[Tier.DETAIL],
            "probes": [
                {"name": name, "state": state, "reason": why} for name, (state, why) in context.probes.items()
            ],
            "losses": [{"probe": probe, "name": name, "count": n} for (probe, name), n in (+losses).items()],
            "labels": [{"name": name, "value": value} for name, value in self._settings.labels.items()],
        }
        self.totals.windows += 1
        self.totals.events += window.events
        for (_, name), count in (+losses).items():
            self.totals.losses[name] += count
        context.losses.clear()
        return Rows.from_records(HEALTH, [row])
