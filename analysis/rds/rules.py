"""The symptoms of a send stall, from one connection's windows. Nothing here reads a store.

The four counters are no funnel, so no rule compares their sizes. Each needs a sign that something
waited, failed or broke: a connection that merely goes quiet raises nothing.
"""

import enum
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from stallscope.analysis.shared.result import Row
from stallscope.common import times
from stallscope.common.text import counted
from stallscope.common.units import duration, percent
from stallscope.schemas.waits import OF_WANTED

DEFAULT_SLOWER_THAN = "100ms"
# A queue whose head has not moved for this long is stalled. Setting up a connection takes less.
STUCK_NS = 3 * times.SECOND
# The kernel asks for an acknowledgement every 8 messages, and may ask for a completion only every 16.
NORMAL_BACKLOG = 16
DEEP = 2 * NORMAL_BACKLOG
SLOW_FACTOR = 10
BUSIER_FACTOR = 2
FEWEST_ERRORS, LEAST_ERROR_SHARE, ERROR_FACTOR = 10, 0.01, 4


class Kind(enum.StrEnum):
    """From the gravest to the mildest."""

    NOT_TRANSMITTING = "not_transmitting"
    NO_COMPLETIONS = "no_completions"
    CONGESTED = "congested"
    GROWING_QUEUE = "growing_queue"
    BLOCKED = "blocked"
    RECONNECTS = "reconnects"
    ERRORS = "errors"
    SLOW = "slow"
    GAPS = "gaps"
    UNREAD = "unread"  # the only one that is found on the receiving host


class Connection(NamedTuple):
    host: str
    local: str
    peer: str
    tos: int
    transport: str

    @classmethod
    def of(cls, row: Row) -> "Connection":
        return cls._make(row[name] for name in cls._fields)


@dataclass(frozen=True)
class Usual:
    delay_ns: float | None = None
    byte_rate: float = 0
    error_share: float = 0
    uses_ib: bool = False


@dataclass(frozen=True)
class History:
    connection: Connection
    windows: Sequence[Row]  # in order of time; those with nothing suspect in them are left out
    usual: Usual
    siblings: Mapping[str, Usual]


@dataclass(frozen=True)
class Symptom:
    connection: Connection
    kind: Kind
    start: int  # UTC nanoseconds
    end: int
    window_ns: int
    evidence: str
    gap_ns: int = 0  # of gaps, their sum and the shortest
    shortest_gap_ns: int = 0
    ports: tuple[int, ...] = ()  # with unread messages
    is_of_congestion: bool = False

    @property
    def lost_ns(self) -> int:
        return self.gap_ns or self.end - self.start


def symptoms(history: History, slower_than_ns: int) -> list[Symptom]:
    found = []
    for kind, episodes in (
        (Kind.NOT_TRANSMITTING, _not_transmitting(history)),
        (Kind.NO_COMPLETIONS, _no_completions(history)),
        (Kind.CONGESTED, _congested(history)),
        (Kind.GROWING_QUEUE, _growing_queue(history)),
        (Kind.BLOCKED, _blocked(history)),
        (Kind.RECONNECTS, _reconnects(history)),
        (Kind.ERRORS, _errors(history)),
        (Kind.SLOW, _slow(history, slower_than_ns)),
    ):
        for run, evidence in episodes:
            first = run[0]
            stuck_from = first["end"] - (first["stuck_ns"] or 0)
            start = min(first["start"], stuck_from) if kind is Kind.NOT_TRANSMITTING else first["start"]
            symptom = Symptom(history.connection, kind, start, run[-1]["end"], _length(first), evidence)
            # A sender that may not block is refused instead.
            is_refused = kind is Kind.ERRORS and _failures(run).most_common(1)[0][0] == "ENOBUFS"
            found.append(replace(symptom, is_of_congestion=kind is Kind.CONGESTED or is_refused))
    return [*found, *_unread(history)]


Episodes = Iterator[tuple[list[Row], str]]


def _length(window: Row) -> int:
    return int(window["end"] - window["start"])


def _runs(history: History, holds: Callable[[Row], object], skip: int = 0) -> list[list[Row]]:
    """Series of windows for which it holds, with at most `skip` others between two of them."""
    runs: list[list[Row]] = []
    for window in filter(holds, history.windows):
        if runs and window["start"] - runs[-1][-1]["end"] < (skip + 0.5) * _length(window):
            runs[-1].append(window)
        else:
            runs.append([window])
    return runs


def _lasting(runs: list[list[Row]], windows: int = 2) -> list[list[Row]]:
    return [run for run in runs if len(run) >= windows and sum(map(_length, run)) >= STUCK_NS]


def _total(run: list[Row], name: str) -> int:
    return sum(window[name] or 0 for window in run)


def _most(run: list[Row], name: str) -> int:
    return max(window[name] or 0 for window in run)


def _not_transmitting(history: History) -> Episodes:
    for run in _runs(history, lambda w: (w["stuck_ns"] or 0) >= STUCK_NS):
        down = "; the connection was down" if any(window["connected"] == 0 for window in run) else ""
        depth = f", with up to {_most(run, 'queued'):,} queued" if _most(run, "queued") else ""
        yield run, f"no message left the send queue for {duration(_most(run, 'stuck_ns'))}{depth}{down}"
    # A saved printout has no queue, and no transport: TCP never calls rds_ib_xmit.
    if history.usual.uses_ib:
        for run in _lasting(
            _runs(history, lambda w: w["queued"] is None and w["send_msg"] and w["ib_xmit"] == 0)
        ):
            yield run, f"{counted(_total(run, 'send_msg'), 'message')} queued and none transmitted"


def _no_completions(history: History) -> Episodes:
    for run in _lasting(_runs(history, lambda w: w["ib_xmit"] and w["send_cqe"] == 0)):
        if (transmits := _total(run, "ib_xmit")) > NORMAL_BACKLOG:
            yield run, f"{transmits:,} transmits and no completion in {len(run):,} windows"


def _congested(history: History) -> Episodes:
    def holds(window: Row) -> bool:
        return bool(
            window["congested_senders"] or (window["congested_ns"] or 0) >= OF_WANTED * _length(window)
        )

    for run in _lasting(_runs(history, holds)):
        threads = counted(max(1, _most(run, "congested_senders")), "thread")
        yield run, f"up to {threads} blocked in sendmsg because the receiving socket was full"


def _unread(history: History) -> Iterator[Symptom]:
    for run in _runs(history, lambda w: (w["longest_unread_ns"] or 0) >= STUCK_NS):
        first, ports = run[0], tuple({window["unread_port"] for window in run})
        start = min(first["start"], first["end"] - first["longest_unread_ns"])
        evidence = f"a message lay unread for {duration(_most(run, 'longest_unread_ns'))}"
        yield Symptom(
            history.connection, Kind.UNREAD, start, run[-1]["end"], _length(first), evidence, ports=ports
        )


def _blocked(history: History) -> Episodes:
    def holds(window: Row) -> bool:
        return bool(window["blocked_senders"] and not window["congested_senders"] and not window["send_msg"])

    for run in _lasting(_runs(history, holds)):
        threads, backlog = counted(_most(run, "blocked_senders"), "thread"), _most(run, "backlog")
        yield run, f"up to {threads} blocked in sendmsg and none got through; backlog {backlog:,} messages"


def _growing_queue(history: History) -> Episodes:
    for deep in _runs(history, lambda w: (w["backlog"] or 0) >= DEEP):
        rises = [[deep[0]]]
        for before, window in pairwise(deep):
            if window["backlog"] > before["backlog"]:
                rises[-1].append(window)
            else:
                rises.append([window])
        for run in _lasting(rises, 3):
            first, last = run[0]["backlog"], run[-1]["backlog"]
            left = _total(run[1:], "send_msg") - (last - first)
            # A sender that fills a fast link has a deep queue too, but one that empties in no time.
            if last >= 1.5 * first and last * sum(map(_length, run[1:])) >= left * times.SECOND:
                yield run, f"messages queued or unacknowledged rose from {first:,} to {last:,}"


def _reconnects(history: History) -> Episodes:
    for run in _runs(history, lambda w: w["reconnects"], skip=2):
        breaks, again = _total(run, "reconnects"), counted(_total(run, "retransmits"), "message")
        yield run, f"the connection broke {'once' if breaks == 1 else f'{breaks:,} times'}; {again} to resend"


def _failures(run: list[Row]) -> Counter[str]:
    names: Counter[str] = Counter()
    for window in run:
        names.update(dict(zip(window["error_names"], window["error_counts"], strict=True)))
    del names["EINTR"]
    return names


def _errors(history: History) -> Episodes:
    usual = history.usual.error_share

    def holds(window: Row) -> bool:
        share = window["failed"] and window["failed"] / (window["failed"] + window["send_msg"])
        return bool(share >= min(1, max(LEAST_ERROR_SHARE, ERROR_FACTOR * usual)))

    for run in _runs(history, holds, skip=2):
        if (failed := _total(run, "failed")) >= FEWEST_ERRORS:
            which = ", ".join(f"{name} {count:,}" for name, count in _failures(run).most_common(3))
            before = f"; usually {percent(usual)} do" if 0 < usual < 1 else ""
            yield run, f"{failed:,} of {failed + _total(run, 'send_msg'):,} sends failed ({which}){before}"


def _slow(history: History, slower_than_ns: int) -> Episodes:
    references = {"its own past": history.usual, **history.siblings}

    def outrun_by(window: Row) -> list[str]:
        if window["delay_ns"] is None or window["delay_ns"] < slower_than_ns:
            return []
        return [
            name
            for name, usual in references.items()
            if usual.delay_ns is not None
            and window["delay_ns"] >= SLOW_FACTOR * usual.delay_ns
            # More traffic than the reference carries explains more delay.
            and window["byte_rate"] <= BUSIER_FACTOR * usual.byte_rate
        ]

    for run in _lasting(_runs(history, outrun_by, skip=1), 3):
        typical = sorted(run, key=lambda window: window["delay_ns"])[len(run) // 2]
        against = " and ".join(
            f"{duration(references[name].delay_ns or 0)} for {name}" for name in outrun_by(typical)
        )
        yield run, f"a message took {duration(typical['delay_ns'])} to get through, against {against}"
