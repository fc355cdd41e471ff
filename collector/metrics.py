"""The collector's own metrics. They are read on another thread, so each is a copy or a plain number."""

from __future__ import annotations

from stallscope.collector.daemon import Collector
from stallscope.common.metrics import Metric
from stallscope.schemas.tables.health import LOSSES, ProbeState
from stallscope.transport.capture import PEER, REQUEST


def collector_metrics(collector: Collector) -> list[Metric]:
    recorder = collector.recorder
    assert recorder
    totals, tape = collector.pipeline.totals, recorder.tape
    states = {name: state for name, (state, _) in dict(collector.context.probes).items()}
    probes = {
        name: state is ProbeState.ACTIVE for name, state in states.items() if state is not ProbeState.OFF
    }
    # Every series exists from the start, or Prometheus would miss its first rise.
    losses = {name: totals.losses[name] for name in LOSSES}
    limited = (*recorder.triggers.thresholds_ns, PEER)
    captures = {cause: recorder.captures[cause] for cause in (*limited, REQUEST)}
    suppressed = {cause: recorder.triggers.suppressed[cause] for cause in limited}
    return [
        Metric("windows_total", "counter", "Windows closed", totals.windows),
        Metric("events_total", "counter", "Events accounted in them", totals.events),
        Metric("lost_total", "counter", "Events or batches lost", losses, "cause"),
        Metric("probe_active", "gauge", "0 if a chosen probe cannot run", probes, "probe"),
        Metric("recorder_bytes", "gauge", "The tape in memory", tape.nbytes),
        Metric("recorder_limit_bytes", "gauge", "Its bound", tape.limit_bytes),
        Metric("recorder_seconds", "gauge", "How far back a capture would reach", tape.span_ns / 1e9),
        Metric("captures_total", "counter", "Captures shipped", captures, "cause"),
        Metric("captures_suppressed_total", "counter", "Stopped by the rate limit", suppressed, "cause"),
        Metric("capture_missing_seconds_total", "counter", "What captures lack", recorder.missing_ns / 1e9),
    ]
