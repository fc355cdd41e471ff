"""The RDS probe: each connection's traffic, counted in the kernel and drained once a window."""

from __future__ import annotations

import logging
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from stallscope.collector.core.slices import Window
from stallscope.collector.live.host import Clock
from stallscope.collector.privileged.spec import Loaded, ProbeSpec
from stallscope.collector.probes import Probe, Session
from stallscope.collector.probes.rds import modules, needs, spec
from stallscope.collector.probes.rds.addresses import own_addresses
from stallscope.collector.probes.rds.records import window_rows
from stallscope.collector.probes.rds.stalls import SendStalls
from stallscope.collector.row_builder import RowBuilder, Stall
from stallscope.collector.settings import Settings
from stallscope.common.errors import StallscopeError
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.health import ProbeState
from stallscope.schemas.tables.rds import RDS_ADDRESSES

log = logging.getLogger(__name__)

_NOT_LOADED = "The module rds is not loaded. The probe attaches by itself if it ever is"
_JUST_ATTACHED = "It was still attaching to the module rds"
_FIRST_RETRY_NS = 60 * 10**9
_ADDRESSES_EVERY_NS = 600 * 10**9


class RdsProbe(Probe):
    name = "rds"
    purpose = "the messages and RDMA transfers of RDS connections"
    separate = True

    def spec(self, settings: Settings) -> ProbeSpec:
        return spec.probe_spec(self, settings.window_ns)

    def start(self, session: Session) -> Sequence[RowBuilder]:
        return [RdsRows(session, Clock().now)]

    def limits(self, settings: Settings, skipped: list[str]) -> str:
        unmeasured, limits = needs.unmeasured(skipped), []
        if everywhere := unmeasured["loop"]:
            why = ", ".join(needs.lacking(skipped, "loop")) or "a function that sees cancelled messages"
            limits.append(f"Nothing is measured for {', '.join(everywhere)}: the kernel lacks {why}")
        for transport, module in (("ib", modules.RDMA), ("tcp", modules.TCP)):
            columns = [name for name in unmeasured[transport] if name not in everywhere]
            # Most hosts with an adapter never load rds_tcp.
            if columns and (modules.is_live(module) or module == modules.RDMA):
                lacking = ", ".join(needs.lacking(skipped, transport))
                why = f"it lacks {lacking}" if modules.is_live(module) else "it is not loaded"
                limits.append(f"Nothing is measured in {module} for {', '.join(columns)}: {why}")
        return ". ".join(limits)


PROBE = RdsProbe()


class RdsRows(RowBuilder):
    """Attaches when the modules appear, and turns each drain into rows.

    `stalls` gives the flight recorder the send stalls of the window just closed, with their peers.
    """

    def __init__(self, session: Session, now: Callable[[], int]) -> None:
        self._send_stalls = SendStalls()
        self._session, self._now = session, now
        self._awaited = list(modules.ALL)
        self._state = ProbeState.UNAVAILABLE, _NOT_LOADED
        self._retry_at, self._retry_ns = 0, _FIRST_RETRY_NS
        self._attached_at: int | None = None
        self._unmeasured: Mapping[str, list[str]] = {}
        self._drained_until = self._dropped = self._addresses_due = 0
        self._addresses: set[str] = set()
        self._attach_what_is_new()
        session.context.probes[PROBE.name] = self._state

    def poll(self) -> None:
        self._attach_what_is_new()
        if self._attached_at is not None:
            self._iterate("sample_connection")

    def stalls(self, thresholds_ns: Mapping[str, int]) -> Iterable[Stall]:
        return self._send_stalls.take(thresholds_ns["rds"]) if "rds" in thresholds_ns else ()

    def close_window(self, window: Window) -> Iterable[Rows]:
        probes = self._session.context.probes
        if self._attached_at is None:
            probes[PROBE.name] = self._state
            return ()
        whole = self._attached_at <= window.start
        probes[PROBE.name] = self._state if whole else (ProbeState.UNAVAILABLE, _JUST_ATTACHED)
        if window.end <= max(self._drained_until, self._attached_at):
            return ()
        # The counts run up to now. Those of a late collector are not all this window's.
        window_ns = self._session.settings.window_ns
        self._drained_until = window.end + max(0, self._now() - window.end) // window_ns * window_ns
        rows = self._drain(replace(window, end=self._drained_until))
        self._send_stalls.note(rows, window)
        return [each for each in (rows, self._address_rows(window)) if len(each)]

    def _attach_what_is_new(self) -> None:
        # Asked first: a module that comes during the load may be missed by it.
        awaited = self._awaited if self._attached_at or modules.is_live(modules.CORE) else ()
        present = [module for module in awaited if modules.is_live(module)]
        if not present or self._now() < self._retry_at:
            return
        loaded = self._load()
        state, reason = PROBE.state(self._session.settings, loaded)
        if state is ProbeState.ACTIVE:
            if self._attached_at is None:
                self._iterate("task_file")
                self._attached_at = self._now()
            self._unmeasured = needs.unmeasured(loaded["skipped"][PROBE.name])
            self._awaited = [module for module in self._awaited if module not in present]
            self._state = state, reason
            attached = (module for module in modules.ALL if module not in self._awaited)
            log.info("The rds probe is attached to %s", " and ".join(attached))
            return
        # A load holds up the checks and the shipping, so one that fails is tried ever more seldom.
        self._retry_at, self._retry_ns = self._now() + self._retry_ns, 4 * self._retry_ns
        if self._attached_at is not None:
            state, reason = ProbeState.ACTIVE, f"Nothing is measured in {present[0]}: {reason}"
        self._state = state, reason
        log.warning("The rds probe could not attach to %s: %s", present[0], reason)

    def _load(self) -> Loaded:
        keeper = self._session.keeper
        try:
            if self._attached_at is None:
                return keeper.load([PROBE.name])
            extended: Loaded = keeper.call("probes.extend", PROBE.name)
            return extended
        except StallscopeError as error:
            return Loaded(refused={PROBE.name: (error.cause, error.fix)}, skipped={})

    def _iterate(self, function: str) -> bytes:
        written: bytes = self._session.keeper.call("probes.iterate", PROBE.name, function)
        return written

    def _drain(self, window: Window) -> Rows:
        tallies = b"".join(map(self._iterate, spec.TALLY_WALKS))
        connections, host = self._iterate("drain_connection"), self._session.context.host
        rows = window_rows(window, connections, tallies, self._unmeasured, host.device_name)
        (dropped,) = struct.unpack("=Q", self._session.keeper.call("probes.lookup", "rds_totals", "00" * 4))
        self._session.context.losses[PROBE.name, "map_full"] += dropped - self._dropped
        self._dropped = dropped
        return rows

    def _address_rows(self, window: Window) -> Rows:
        before, self._addresses = self._addresses, own_addresses()
        if self._addresses == before and window.start < self._addresses_due:
            return Rows.from_records(RDS_ADDRESSES, [])
        self._addresses_due = window.start + _ADDRESSES_EVERY_NS
        records = [{"time": window.time, "address": address} for address in sorted(self._addresses)]
        return Rows.from_records(RDS_ADDRESSES, records)
