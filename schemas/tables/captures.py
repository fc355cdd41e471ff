"""Captures: why a span of a host's detail was shipped."""

from __future__ import annotations

from stallscope.schemas.columns import Column, Nested, Table, Tier

CAPTURE_SPANS = Table(
    "capture_spans",
    Tier.DETAIL,
    "One capture on one host, written after its detail.",
    key=("id",),
    columns=(
        Column("id", "Text", "the capture; the same on every host that one request or RDS stall reached"),
        Column("duration_ns", "UInt64", "the span of detail that the host had"),
        Column("missing_ns", "UInt64", "the part of it dropped because the collector could not keep up"),
        Column("cause", "Text", "request, wait, blocked, work, rds or peer"),
        Column("name", "Text", "the thread, work item or connection that stalled; for peer, who saw it"),
        Column("tid", "UInt32", "the thread that stalled; 0 if none did"),
        Column("stall_ns", "UInt64", "how long it had lasted when noticed; null if none", nullable=True),
        Column("stall_offset_ns", "Int64", "when it began, after `time`"),
        Column("suppressed", "UInt32", "stalls of this cause that the rate limit passed over since the last"),
        Column("streamed", "Bool", "whether its detail had been shipped already, in the class detail"),
    ),
    nested=(
        Nested(
            "peers",
            "the other ends of the stalled RDS connections",
            (Column("address", "Text", "the peer's address"),),
        ),
    ),
)
