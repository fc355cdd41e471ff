"""The disk probe. It puts nothing on the rings: its sums are taken through the keeper."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterable, Sequence

from stallscope.collector.core.slices import Window
from stallscope.collector.live.host import Clock
from stallscope.collector.privileged.spec import ProbeSpec
from stallscope.collector.probes import Probe, Session, symbols
from stallscope.collector.probes.disk.sums import SUM, Sums
from stallscope.collector.row_builder import RowBuilder
from stallscope.collector.settings import Settings
from stallscope.schemas.rows import Rows
from stallscope.schemas.syscalls import syscall_names

SET_SHIFT = 10  # 1,024 sets of eight requests in flight
MOST_FILES = 4096  # whose dirtier is remembered
MOST_SUMS = 3072  # of a process on a device and a CPU, between two drains
MOST_FRONT_MERGES = 64
ABANDONED_NS = 30 * 10**9  # a request this old gives way to a new one if there is no other room
_MANY_SUMS = 128

_WRITING_CALLS = (
    *("write", "writev", "pwrite64", "pwritev", "pwritev2"),
    *("sendfile", "splice", "copy_file_range", "io_submit", "io_uring_enter"),
)
# The end of a request first, so that none is remembered and never forgotten.
_TRACEPOINTS = {
    "block_rq_complete": "disk_on_complete",
    "block_rq_merge": "disk_on_merge",
    "block_getrq": "disk_on_request",
    "writeback_dirty_inode_start": "disk_on_dirty",
    "writeback_dirty_inode_enqueue": "disk_on_dirty",
}
_FIELDS = {
    "DISK_REQUEST_QUEUE": ["request.q"],
    "DISK_REQUEST_FLAGS": ["request.cmd_flags"],
    "DISK_REQUEST_BYTES": ["request.__data_len"],
    "DISK_REQUEST_BIO": ["request.bio"],
    "DISK_REQUEST_LAST_BIO": ["request.biotail"],
    "DISK_REQUEST_START": ["request.start_time_ns"],
    "DISK_REQUEST_HANDLER": ["request.end_io"],
    "DISK_QUEUE_DISK": ["request_queue.disk"],
    "DISK_NAME": ["gendisk.disk_name"],
    "DISK_SEQUENCE": ["gendisk.diskseq"],
    "DISK_BIO_NEXT": ["bio.bi_next"],
    "DISK_BIO_FLAGS": ["bio.bi_opf"],
    "DISK_BIO_BYTES": ["bio.bi_iter.bi_size"],
    "DISK_BIO_INDEX": ["bio.bi_iter.bi_idx"],
    "DISK_BIO_VECTORS": ["bio.bi_io_vec"],
    "DISK_VECTOR_BYTES": ["sizeof:bio_vec"],
    "DISK_VECTOR_PAGE": ["bio_vec.bv_page"],
    "DISK_PAGE_FLAGS": ["page.flags"],
    "DISK_PAGE_HEAD": ["page.compound_info", "page.compound_head"],
    "DISK_PAGE_MAPPING": ["folio.mapping", "page.mapping"],
    "DISK_MAPPING_INODE": ["address_space.host"],
    "DISK_INODE_MODE": ["inode.i_mode"],
    "DISK_INODE_NUMBER": ["inode.i_ino"],
    "DISK_INODE_GENERATION": ["inode.i_generation"],
    "DISK_INODE_WRITERS": ["inode.i_writecount"],
    "DISK_OP_READ": ["enum:REQ_OP_READ"],
    "DISK_OP_WRITE": ["enum:REQ_OP_WRITE"],
    "DISK_OP_APPEND": ["enum:REQ_OP_ZONE_APPEND"],
    "DISK_OP_ZEROES": ["enum:REQ_OP_WRITE_ZEROES"],
    "DISK_OP_PASSTHROUGH": ["enum:REQ_OP_DRV_IN"],
    "DISK_IDLE_BIT": ["enum:__REQ_IDLE"],
    "DISK_META_BIT": ["enum:__REQ_META"],
    "DISK_WRITEBACK_BIT": ["enum:PG_writeback"],
}


class DiskProbe(Probe):
    name = "disk"
    purpose = "whose requests each disk held, and for how long"
    requires = ("sched",)

    def spec(self, settings: Settings) -> ProbeSpec:
        numbers = {name: number for number, name in syscall_names(os.uname().machine).items()}
        return self.make_spec(
            ["disk.h", "disk.bpf.c"],
            tracepoints=_TRACEPOINTS,
            symbols=symbols(_FIELDS),
            maps=["disk_period", "disk_sums", "disk_dropped"],
            defines={
                "DISK_SET_SHIFT": SET_SHIFT,
                "DISK_MOST_FILES": MOST_FILES,
                "DISK_MOST_SUMS": MOST_SUMS,
                "DISK_MOST_FRONT_MERGES": MOST_FRONT_MERGES,
                "DISK_ABANDONED_NS": ABANDONED_NS,
                "DISK_CLOCK_SLACK_NS": 1000,
                "DISK_SUM_BYTES": SUM.size,
                **{f"DISK_CALL_{name}": numbers.get(name, -1) for name in _WRITING_CALLS},
            },
        )

    def start(self, session: Session) -> Sequence[RowBuilder]:
        return [DiskRows(session, Clock().now)]


PROBE = DiskProbe()


class DiskRows(RowBuilder):
    """Drains the sums as a window closes, and every second while there are enough to fill their map."""

    def __init__(self, session: Session, now: Callable[[], int]) -> None:
        self._session, self._now = session, now
        self._sums = Sums()
        self._drained_until = self._dropped = 0
        self._dropped_so_far = session.keeper.map("disk_dropped", 8)
        self._crowded = False
        self._drain()
        self._sums = Sums()  # those came before the first window

    def poll(self) -> None:
        if self._crowded:
            self._drain()

    def close_window(self, window: Window) -> Iterable[Rows]:
        if window.end <= self._drained_until:
            return ()
        # The sums run up to now. Those of a late collector are not all this window's.
        window_ns = self._session.settings.window_ns
        self._drained_until = window.end + max(0, self._now() - window.end) // window_ns * window_ns
        self._drain()
        sums, self._sums = self._sums, Sums()
        rows = sums.rows(window.time, self._drained_until - window.start, self._session.context.host)
        return [rows] if len(rows) else ()

    def _drain(self) -> None:
        drained = self._session.keeper.call("probes.take_sums", "disk_period", "disk_sums")
        self._crowded = len(drained) >= _MANY_SUMS * SUM.size
        self._sums.add(drained)
        (dropped,) = struct.unpack("=Q", self._dropped_so_far)
        self._session.context.losses[PROBE.name, "map_full"] += dropped - self._dropped
        self._dropped = dropped
