"""Charges each nanosecond of a wait to whatever held the CPU that the thread was queued on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stallscope.collector.core import crowds, thieves
from stallscope.collector.core.events import NO_CPU
from stallscope.collector.core.slices import IDLE, Axis, Intervals, Pieces, Segments, Spans, Stays, Thefts
from stallscope.collector.core.threads import ThreadTable
from stallscope.collector.core.throttles import split_waits
from stallscope.schemas.rows import Array, ranges
from stallscope.schemas.tables.sched import Cause

# A slice pairs waits with holders one by one up to this many pairs; longer waits go through `crowds`.
EXACT_PAIRS = 1 << 15
_WAITS_FOR_EACH_BUDGET = 1 << 13


@dataclass
class _Waits:
    victim: Array
    start: Array
    end: Array
    fresh: Array  # whoever holds the CPU at its start counts, though it took the CPU earlier
    next_segment: Array  # a guess at the segment that begins where it ends


def interrupt_thefts(spans: Spans, segments: Segments) -> Thefts:
    """What interrupts took from the threads that they landed on."""
    holder = segments.holder.take(spans.segment)
    hit = np.flatnonzero((holder > IDLE) & spans.steals & (spans.own_ns > 0))
    first = (spans.earlier_ns[hit] == 0).astype(np.int64)
    return Thefts(holder[hit], thieves.INTERRUPT | spans.source[hit], spans.own_ns[hit], first)


def wait_thefts(
    axis: Axis,
    intervals: Intervals,
    segments: Segments,
    segment_irq_ns: Array,
    pieces: Pieces,
    throttles: Array,
    threads: ThreadTable,
) -> tuple[list[Thefts], Array | None]:
    """The thefts, and each interval's throttled time if there is any."""
    stays = intervals.waits
    fresh = intervals.began.take(stays.rows) != Cause.NONE.value
    following = intervals.segment(stays.rows + 1)
    found, throttled_ns, remaining = [], None, stays.end > stays.start
    if not len(throttles):
        plain, thefts = _behind_one_holder(axis, stays, fresh, following, segments, segment_irq_ns)
        found.append(thefts)
        remaining &= ~plain
    rest = np.flatnonzero(remaining)
    columns = stays.rows, stays.slot, stays.cpu, stays.start, stays.end, fresh, following
    chosen, victim, cpu, start, end, fresh, following = (column.take(rest) for column in columns)
    if len(throttles):
        queue = cpu.astype(np.int64) << 16 | intervals.records["group"].take(intervals.source.take(chosen))
        length = end - start
        wait, start, end, resumed, entered = split_waits(axis, throttles, queue, start, end, fresh)
        throttled_ns = np.zeros(len(intervals.state), np.int64)
        throttled_ns[chosen] = held = length - np.bincount(wait, end - start, len(length)).astype(np.int64)
        found.append(_named(victim[held > 0], thieves.THROTTLED, held[held > 0], entered[held > 0]))
        rest = np.flatnonzero(end > start)
        wait, start, end = wait[rest], start[rest], end[rest]
        victim, cpu, following, fresh = victim[wait], cpu[wait], following[wait], fresh[wait] | resumed[rest]
    if (cpu_unknown := cpu == NO_CPU).any():
        found.append(
            _named(victim[cpu_unknown], thieves.UNKNOWN, (end - start)[cpu_unknown], fresh[cpu_unknown])
        )
        victim, cpu, start, end, fresh, following = (
            column[~cpu_unknown] for column in (victim, cpu, start, end, fresh, following)
        )
    if len(victim):
        placed = axis.place(cpu, start)
        waits = _Waits(victim, placed, placed + (end - start), fresh, following)
        found += _charge(waits, axis, segments, pieces, threads)
    return found, throttled_ns


def _behind_one_holder(
    axis: Axis, waits: Stays, fresh: Array, following: Array, segments: Segments, segment_irq_ns: Array
) -> tuple[Array, Thefts]:
    """The waits that lie in the segment before their own run, with no interrupt. On a busy CPU most do."""
    length, before = waits.end - waits.start, following - 1
    end = axis.place(waits.cpu, waits.end)
    clear_ns = np.diff(segments.edges) * (segment_irq_ns == 0)
    plain = (segments.edges.take(following) == end) & (clear_ns.take(before) >= length)
    plain &= fresh & (length > 0) & (following > 0)
    rows = np.flatnonzero(plain)
    thief = _thief_codes(segments.holder.take(before.take(rows)))
    return plain, Thefts(waits.slot.take(rows), thief, length.take(rows), np.ones(len(rows), np.int64))


def _thief_codes(holder: Array) -> Array:
    code = holder.copy()
    rows = np.flatnonzero(holder <= IDLE)
    code[rows] = np.where(holder.take(rows) == IDLE, thieves.WAKEUP, thieves.UNKNOWN)
    return code


def _named(victim: Array, thief: int, ns: Array, count: Array) -> Thefts:
    return Thefts(victim, np.full(len(victim), thief), ns, count.astype(np.int64))


def _charge(
    waits: _Waits, axis: Axis, segments: Segments, pieces: Pieces, threads: ThreadTable
) -> Iterator[Thefts]:
    edges = segments.edges
    # Most waits end where their own run begins and lie within one segment, which saves searching.
    high = waits.next_segment.copy()
    missed = np.flatnonzero((edges.take(high) != waits.end) | (edges.take(high - 1) == waits.end))
    high[missed] = np.searchsorted(edges, waits.end.take(missed), "left")
    low = high - 1
    missed = np.flatnonzero(edges.take(low) > waits.start)
    low[missed] = np.searchsorted(edges, waits.start.take(missed), "right") - 1
    if len(pieces.start):
        taken = np.concatenate([[0], np.cumsum(pieces.end - pieces.start)])
        first_piece = np.searchsorted(pieces.end, waits.start, "right")
        end_piece = np.searchsorted(pieces.start, waits.end, "left")
        cpu = pieces.start // (axis.end - axis.start)
        holders = crowds.Holders(
            pieces.start, pieces.end, cpu, thieves.INTERRUPT | pieces.source, pieces.first
        )
        yield from _share(waits, first_piece, end_piece, holders, threads)
        # Tasks are charged on a clock that stands still during interrupts.
        into = np.maximum(waits.start - np.append(pieces.start, edges[-1]).take(first_piece), 0)
        beyond = np.maximum(np.append(0, pieces.end).take(end_piece) - waits.end, 0)
        start, end = waits.start - taken.take(first_piece) - into, waits.end - taken.take(end_piece) + beyond
        waits = replace(waits, start=start, end=end)
        edges = edges - np.repeat(
            taken, np.diff(edges.searchsorted(pieces.end), prepend=0, append=len(edges))
        )
    code = _thief_codes(segments.holder)
    holders = crowds.Holders(edges[:-1], edges[1:], segments.cpu, code, segments.event >= 0)
    yield from _share(waits, low, high, holders, threads)


def _share(
    waits: _Waits, low: Array, high: Array, holders: crowds.Holders, threads: ThreadTable
) -> Iterator[Thefts]:
    """Wait i overlaps the holders from low[i] up to high[i]."""
    met = high - low
    budget = EXACT_PAIRS * max(1, len(met) // _WAITS_FOR_EACH_BUDGET)
    if met.sum() > budget:
        pairs_up_to = np.cumsum(np.bincount(met) * np.arange(met.max() + 1))
        long = met > max(2, np.searchsorted(pairs_up_to, budget, "right") - 1)
        if long.any():
            yield from crowds.charge(waits.victim[long], low[long] + 1, high[long] - 1, holders, threads)
            yield _pairs(waits, np.flatnonzero(long), high[long] - 1, low, holders)
            met[long] = 1
    wait = np.flatnonzero(met > 0)
    if met.max() == 1:
        yield _pairs(waits, wait, low.take(wait), low, holders)
    elif len(wait):
        met = met.take(wait)
        yield _pairs(waits, np.repeat(wait, met), ranges(low.take(wait), met), low, holders)


def _pairs(waits: _Waits, wait: Array, held: Array, low: Array, holders: crowds.Holders) -> Thefts:
    ns = np.minimum(waits.end.take(wait), holders.end.take(held))
    ns -= np.maximum(waits.start.take(wait), holders.start.take(held))
    count = holders.first.take(held) | (waits.fresh.take(wait) & (held == low.take(wait)))
    return Thefts(waits.victim.take(wait), holders.code.take(held), ns, count.astype(np.int64))
