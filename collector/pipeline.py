"""One run, from events to batches. Live probes and imported traces both feed its accountant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from stallscope.collector.core.accountant import Accountant
from stallscope.collector.core.slices import Slice, Window
from stallscope.collector.delivery.sink import Sink
from stallscope.collector.row_builder import Context, Detail, RowBuilder
from stallscope.collector.settings import DetailMode, Settings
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


class Pipeline:
    """`on_detail`, if given, gets each slice's detail, which is then not shipped from here."""

    def __init__(
        self,
        settings: Settings,
        context: Context,
        builders: Sequence[RowBuilder],
        shipper: Shipper,
        start: int,
        clock_offset: Callable[[], int],
        warm_up_from: int | None = None,
        on_detail: Callable[[Slice, list[Detail]], None] | None = None,
    ) -> None:
        self._settings, self._context, self._builders, self._shipper = settings, context, builders, shipper
        self._events = 0
        self.totals = Totals()
        self._on_detail = on_detail or self._ship_detail
        self.accountant = Accountant(
            self, context.threads, context.states, start, settings.window_ns, clock_offset, warm_up_from
        )

    def on_slice(self, sliced: Slice) -> None:
        self._events += len(sliced.events)
        for builder in self._builders:
            builder.add(sliced)
        if self._settings.detail is not DetailMode.OFF:
            self._on_detail(
                sliced, [detail for builder in self._builders for detail in builder.detail(sliced)]
            )

    def on_window(self, window: Window, last: bool) -> None:
        tables = [rows for builder in self._builders for rows in builder.close_window(window)]
        self._shipper.ship([*tables, self._health(window, last)], Retention.SUMMARY, window.clock_offset)

    def _ship_detail(self, sliced: Slice, details: list[Detail]) -> None:
        if self._settings.detail is DetailMode.ALWAYS:
            self._shipper.ship(
                [detail.build() for detail in details], Retention.DETAIL, sliced.window.clock_offset
            )

    def _health(self, window: Window, last: bool) -> Rows:
        context = self._context
        losses = context.losses + self.accountant.take_losses()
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
            "last": last,
            "events": self._events,
            "detail_batches": self._shipper.sent[Tier.DETAIL],
            "probes": [
                {"name": name, "state": state, "reason": why} for name, (state, why) in context.probes.items()
            ],
            "losses": [{"probe": probe, "name": name, "count": n} for (probe, name), n in (+losses).items()],
            "labels": [{"name": name, "value": value} for name, value in self._settings.labels.items()],
        }
        self.totals.windows += 1
        self.totals.events += self._events
        for (_, name), count in (+losses).items():
            self.totals.losses[name] += count
        context.losses.clear()
        self._events = 0
        return Rows.from_records(HEALTH, [row])
