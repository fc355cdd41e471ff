"""The printouts of rds_tx_funccount: a time, then each connection's counts since the printout before."""

from __future__ import annotations

import hashlib
import ipaddress
import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import IO

import numpy as np

from stallscope.collector.importers.lines import Damage, Lines
from stallscope.collector.importers.recorded import probe_states
from stallscope.collector.importers.trace import Trace
from stallscope.common.errors import StallscopeError
from stallscope.common.version import __version__
from stallscope.schemas.batch import Batch, Header
from stallscope.schemas.columns import Retention, Tier
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.health import HEALTH
from stallscope.schemas.tables.rds import RDS_ADDRESSES, RDS_WINDOWS, STAGES

_DATE = rb"(\d{4})\s+([A-Z][a-z]{2})\s+(\d\d?)\s+(\d\d):(\d\d):(\d\d)"
HEADING = re.compile(rb"\s*(?:\^C)?--- " + _DATE + rb" ---\s*$")
MOST_CONNECTIONS = 100_000  # in one printout

_BANNER = re.compile(rb"\s*" + _DATE + rb": rate of calls")
_ROW = re.compile(rb"\s*\[<([\w.:]{2,45}),([\w.:]{2,45}),(\d{1,3})>\s+(\w+)\]\s+(\d{1,18})\s*$")
_STAGES = (b"01send_msg", b"02send_xmits", b"03ib_xmits", b"04send_cqe_handler")
_MONTHS = b"Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_SECOND = 10**9
_USUAL_PERIOD_S, _LONGEST_PERIOD_S, _REPEAT_ADDRESSES_S = 10, 600, 600
_LACKS = ["transports", "bytes", "errors", "senders", "send times", "queue lengths", "connection states"]


@lru_cache(4096)
def _address(text: bytes) -> str:
    address = ipaddress.ip_address(text.decode())
    return str(getattr(address, "ipv4_mapped", None) or address)


class FunccountTrace(Trace):
    def __init__(self, chunks: Iterable[Lines], zone: tzinfo, scratch: IO[bytes]) -> None:
        self._zone, self._scratch = zone, scratch
        self._ends: list[int] = []  # each printout's time, in UTC seconds
        self._starts: dict[int, int] = {}  # when the script was started, by the printout that came next
        self._counts: dict[tuple[str, str, int], list[int]] = {}
        self._hash = hashlib.blake2b(digest_size=8)
        self._last_count = 0
        damage = Damage()
        for chunk in chunks:
            read = np.array(
                [self._read(line, chunk.first + n, chunk.cut) for n, line in enumerate(chunk.lines)]
            )
            blank = np.array([not line.strip() for line in chunk.lines])
            damage.add(chunk, read, ~read & ~blank)
        self._spill()
        steps = Counter(b - a for a, b in pairwise(self._ends) if b - a <= _LONGEST_PERIOD_S).most_common(1)
        # The last printout comes early, when the script is stopped, so one step alone says nothing.
        opening = self._ends[0] - self._starts[0] if self._ends and 0 in self._starts else 0
        usual = min(max(_USUAL_PERIOD_S, opening), _LONGEST_PERIOD_S)
        self._period = steps[0][0] if steps and steps[0][1] > 1 else usual
        first, last = (self._start_of(0), self._ends[-1]) if self._ends else (0, 0)
        super().__init__(
            *("funccount", int.from_bytes(self._hash.digest()), first * _SECOND, last * _SECOND, damage),
            contents={"printouts": len(self._ends)},
            clock_offset=0,
            not_recorded=_LACKS,
        )

    @property
    def is_empty(self) -> bool:
        return not self._ends

    def _start_of(self, printout: int) -> int:
        end, previous = self._ends[printout], self._ends[printout - 1] if printout else -(2**62)
        start = min(max(self._starts.get(printout, previous), previous), end - 1)
        # After a longer step, printouts are missing.
        return start if end - start <= 1.5 * self._period else end - self._period

    def _read(self, line: bytes, number: int, cut: bool) -> bool:
        try:
            if row := _ROW.match(line):
                return bool(self._ends) and self._add_row(row, cut)
            if heading := HEADING.match(line):
                self._begin_printout(self._time(heading, number))
                return True
            if banner := _BANNER.match(line):
                self._starts[len(self._ends)] = self._time(banner, number)
                return True
        except (ValueError, OverflowError):  # no such address, stage or date
            return False
        if self._ends and re.match(rb"\s*--- .*\d\d:\d\d", line) and not cut:
            raise StallscopeError(
                f"The time on line {number:,} is not like `--- 2022 Oct  6 23:52:26 ---`",
                "Mend that line, or the counts below it would go to the wrong time",
            )
        return False

    def _add_row(self, row: re.Match[bytes], cut: bool) -> bool:
        key = (_address(row[1]), _address(row[2]), int(row[3]))
        stage, count = _STAGES.index(row[4]), int(row[5])
        # Counts are printed in rising order, so a smaller one at the file's very end has lost digits.
        if key[2] > 255 or (cut and count < self._last_count):
            return False
        if len(self._counts) >= MOST_CONNECTIONS:
            raise StallscopeError(
                f"A printout has over {MOST_CONNECTIONS:,} connections", "Import it in parts"
            )
        counts = self._counts.setdefault(key, [0] * len(STAGES))
        counts[stage], self._last_count = min(counts[stage] + count, 2**63), count
        return True

    def _time(self, heading: re.Match[bytes], number: int) -> int:
        year, month, day, hour, minute, second = heading.groups()
        try:
            date = (int(year), _MONTHS.index(month) + 1, int(day))
            moment = datetime(*date, int(hour), int(minute), int(second), tzinfo=self._zone)
            # The second reading differs in the hour that is repeated when summer time ends.
            readings = [int(moment.replace(fold=fold).timestamp()) for fold in (0, 1)]
        except (ValueError, OverflowError) as error:
            raise StallscopeError(f"The date on line {number:,} does not exist", "Mend that line") from error
        end = next((end for end in readings if not self._ends or end >= self._ends[-1]), None)
        if end is None:
            raise StallscopeError(
                f"The time goes backwards on line {number:,}",
                "Give the traced host's zone with --tz, or split the file there and import each part",
            )
        return end

    def _begin_printout(self, end: int) -> None:
        self._last_count = 0
        if not self._ends or end > self._ends[-1]:  # else the script was stopped in the second of a printout
            self._spill()
            self._ends.append(end)

    def _spill(self) -> None:
        if self._ends:
            rows = sorted([*key, *counts] for key, counts in self._counts.items() if any(counts))
            text = json.dumps(rows).encode() + b"\n"
            self._hash.update(b"%d %s" % (self._ends[-1] - self._ends[0], text))
            self._counts = {}
            try:
                self._scratch.write(text)
                self._scratch.flush()
            except OSError as error:
                raise StallscopeError(
                    f"Can't write in {tempfile.gettempdir()}: {error.strerror}",
                    "Set TMPDIR to a directory with more room",
                ) from error

    def _batches(self, host: str, clock_offset: int) -> Iterator[Batch]:
        run = self._run_id(host, self.first + clock_offset)
        probes = [
            {"name": name, "state": state, "reason": why}
            for name, (state, why) in probe_states({"rds": _LACKS}).items()
        ]
        health = {"version": __version__, "source": self.source, "detail": "off", "probes": probes}
        losses = [{"probe": "collector", "name": "unreadable_line", "count": self.damage.inside.count}]
        repeat_at: dict[str, int] = {}
        self._scratch.seek(0)
        for sequence, (end, text) in enumerate(zip(self._ends, self._scratch, strict=True)):
            start = self._start_of(sequence)
            window = {"time": start * _SECOND + clock_offset, "window_ns": (end - start) * _SECOND}
            rows = [
                dict(zip(("local", "peer", "tos", *STAGES), row, strict=True), **window)
                for row in json.loads(text)
            ]
            due = sorted({row["local"] for row in rows if end >= repeat_at.get(row["local"], end)})
            repeat_at.update(dict.fromkeys(due, end + _REPEAT_ADDRESSES_S))
            lost = losses if sequence == 0 and self.damage.inside.count else []
            tables = [
                Rows.from_records(RDS_WINDOWS, rows),
                Rows.from_records(
                    RDS_ADDRESSES, [{"time": window["time"], "address": address} for address in due]
                ),
                Rows.from_records(
                    HEALTH, [{**window, **health, "last": end == self._ends[-1], "losses": lost}]
                ),
            ]
            header = Header(host, run, Tier.SUMMARY, sequence, Retention.KEEP, clock_offset)
            yield Batch(header, [table for table in tables if len(table)])
