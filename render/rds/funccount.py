"""The text that Oracle's `rds_tx_funccount` prints, for the parsers that people have."""

from __future__ import annotations

from datetime import tzinfo
from typing import TextIO

from stallscope.analysis.rds.blocks import Block, Counts
from stallscope.common import times
from stallscope.common.text import plain
from stallscope.schemas.tables.rds import STAGES

_BANNER = "rate of calls for sendmsg, send_xmit, ib_xmit and send_cqe_handler. ctrl+c to stop"
_LABELS = dict(zip(STAGES, ("01send_msg", "02send_xmits", "03ib_xmits", "04send_cqe_handler"), strict=True))


class Printout:
    """Like the script's, a row that has once been counted stays in every later block."""

    def __init__(self, stream: TextIO, zone: tzinfo, start: int) -> None:
        self._stream, self._zone = stream, zone
        self._counts: Counts = {}
        stream.write(f"{self._stamp(start)}: {_BANNER}\n")

    def write(self, block: Block) -> None:
        self._counts = dict.fromkeys(self._counts, 0) | block.counts
        self._stream.write(f"--- {self._stamp(block.end)} ---\n")
        for count, local, peer, tos, label in sorted(
            (count, *lane, _LABELS[stage]) for (*lane, stage), count in self._counts.items()
        ):
            self._stream.write(plain(f"[<{local},{peer},{tos}> {label}] {count}") + "\n")
        self._stream.flush()

    def _stamp(self, ns: int) -> str:
        moment = times.to_datetime(ns, self._zone)
        return f"{moment:%Y %b} {moment.day:2} {moment:%H:%M:%S}"
