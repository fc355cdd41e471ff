"""Gathers the facts of the waits and requests probes, and has a window's records made from them."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable

import numpy as np

from stallscope.collector.core.events import join
from stallscope.collector.core.groups import among
from stallscope.collector.core.slices import ClosedWindow
from stallscope.collector.live.host import Clock
from stallscope.collector.privileged.operations.waits import MOST_WANTED
from stallscope.collector.probes import Session
from stallscope.collector.probes.waits.endpoints import RequestSums
from stallscope.collector.probes.waits.lookups import KernelLookups
from stallscope.collector.probes.waits.ring import FactRing, Lost
from stallscope.collector.row_builder import RowBuilder
from stallscope.collector.stalls import facts
from stallscope.collector.stalls.endpoints import Endpoints
from stallscope.collector.stalls.facts import FACT, Kind, Mark
from stallscope.collector.stalls.records import StallRecords
from stallscope.schemas.rows import Array, Rows

_LOSSES = {Lost.FACT: ("waits", "fact_full"), Lost.REQUEST: ("requests", "map_full")}
_MOST_FACTS = 1 << 13  # that wait for their window to close
# Between windows, looks at what goes on are so far apart that they take 0.1% of the time.
_LOOKS_APART_NS, _DURATIONS_APART = 900 * 10**6, 1000
_NO_EVIDENCE = (Kind.FUTEX, Kind.PIPE_READ, Kind.SOCKET_READ, Kind.FILE, Kind.EVENTS, Kind.NAP)


class WaitRows(RowBuilder):
    def __init__(self, session: Session) -> None:
        self._session, self._ring, self._endpoints = session, FactRing(session.keeper), Endpoints()
        self._lookups = KernelLookups(session.keeper, self._endpoints, session.settings.redact)
        has_requests = session.context.is_active("requests")
        self._requests = RequestSums(session, self._endpoints, self._lookups) if has_requests else None
        own = os.getpid(), session.keeper.pid
        self._records = StallRecords(
            session.context, self._lookups, session.settings.stall_ns, own, session.user_stacks
        )
        self._facts = np.zeros(0, FACT)
        self._lost = dict.fromkeys(Lost, 0)
        self._clock, self._next_look = Clock(), 0
        session.user_stacks.meanwhile = self.poll

    def poll(self) -> None:
        """A wait that a kill will end, or a close, says who held it up only while it lasts."""
        seen = self._look() if self._clock.now() >= self._next_look else self._facts[:0]
        self._keep(seen[seen["kind"] != Kind.NAP.value])

    def close_window(self, window: ClosedWindow) -> Iterable[Rows]:
        session = self._session
        # In this order, so that a wait which ends in between is not missed.
        self._keep(self._look())
        for what, loss in _LOSSES.items():
            before, self._lost[what] = self._lost[what], self._ring.lost(what)
            session.context.losses[loss] += self._lost[what] - before
        rows = self._requests.rows(window) if self._requests else ()
        is_later = self._facts["end"] > window.end
        found, self._facts = self._facts[~is_later], self._facts[is_later]
        return [*rows, *self._records.close_window(window, found, self._facts)]

    def _look(self) -> Array:
        began, keeper = self._clock.now(), self._session.keeper
        given_up_before = self._clock.now() - facts.RETRY_WITHIN_NS
        found = np.frombuffer(keeper.call("waits.look", FACT.itemsize, given_up_before), FACT)
        just_began = (found["kind"] == Kind.LOCK_POLLED.value) & (found["name"] == 0)
        seen: Array = found[(found["kind"] != 0) & ~just_began]
        seen["flags"][seen["end"] >= given_up_before] |= Mark.ONGOING.value
        self._next_look = began + max(_LOOKS_APART_NS, _DURATIONS_APART * (self._clock.now() - began))
        kind = seen["kind"]
        mutexes = np.flatnonzero(kind == Kind.MUTEX.value)[: 4 * MOST_WANTED]
        if len(mutexes) and self._session.settings.inspect != "off":
            owners = dict(
                struct.iter_unpack("=QQ", keeper.call("waits.mutex_owners", seen["tid"][mutexes].tolist()))
            )
            seen["other"][mutexes] = [owners.get(tid, 0) for tid in seen["tid"][mutexes].tolist()]
        wanted = [
            *seen["object"][kind == Kind.PIPE_WRITE.value],
            *seen["peer"][kind == Kind.SOCKET_WRITE.value],
        ]
        wanted += [facts.AWAITING_KEY | pid for pid in seen["pid"][kind == Kind.PIPE_WRITE.value].tolist()]
        asked = facts.each(seen[(kind == Kind.REQUEST.value) & (seen["flags"] & Mark.DATAGRAM.value != 0)])
        wanted += [fact.listener for fact in asked if fact.is_local and self._lookups.usual_ns(fact.service)]
        self._lookups.find_owners(map(int, wanted))
        return seen

    def _keep(self, seen: Array) -> None:
        kept = join([self._facts, seen, self._ring.drain()])
        if len(kept) > _MOST_FACTS:
            # Half go at once, so that this is rare: first those that are no evidence, then the shortest.
            is_spare = among(kept["kind"], _NO_EVIDENCE) | (kept["flags"] & Mark.ONGOING.value != 0)
            is_spare &= kept["end"] < (seen["end"].min() if len(seen) else 2**62)
            is_spare |= (kept["answers"] >= facts.USUAL_AFTER) & (kept["lost"] < 2 * kept["usual"])
            is_sender = kept["kind"] >= Kind.SIGNAL.value
            order = np.lexsort((kept["start"] - kept["end"], ~is_sender, is_spare))
            self._session.context.losses["waits", "fact_full"] += int(
                (~is_spare[order[_MOST_FACTS // 2 :]]).sum()
            )
            kept = kept[np.sort(order[: _MOST_FACTS // 2])]
        self._facts = kept
