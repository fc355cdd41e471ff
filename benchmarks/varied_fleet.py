"""A simulated fleet whose hosts replay parts of one real recording, each from a place of its own."""

import re
from dataclasses import replace

import numpy as np

from benchmarks.recorded_host import WINDOW_NS, table
from benchmarks.simulated_fleet import rds_rows, shifted, starved, with_rds_active
from stallscope.schemas.batch import Batch, decode, encode

# The threads that a role leaves out. Of ten hosts, one runs everything.
_DATABASE, _WEB, _CACHE = "postgres|pgbench", r"http-exec|customer|pool-\d|nginx|HTTP-", "python|redis"
_ROLES = ["$^", *[f"{_WEB}|{_CACHE}", f"{_DATABASE}|{_CACHE}", f"{_DATABASE}|{_WEB}"] * 3]
FIRST_SEQUENCE = 10**7  # leaves room for a history before it
_ODD_EVERY = 50  # so that `compare` has outliers to explain


def host_name(number):
    return f"host{number:03}"


class VariedFleet:
    def __init__(self, recorded, hosts, start_ns):
        self.hosts, self.start_ns = hosts, start_ns
        self._times = [int(table(batch, "health")["time"][0]) for batch in recorded]
        self._payloads = {role: [encode(_of_role(batch, role)) for batch in recorded] for role in set(_ROLES)}
        self._rds = [rds_rows(number, hosts) for number in range(hosts)]

    def batch(self, host, window):
        """It is decoded each time, as an aggregator's would be."""
        turn = (7 * host + window) % len(self._times)
        now, batch = self.start_ns + window * WINDOW_NS, decode(self._payloads[_ROLES[host % 10]][turn])
        tables = [shifted(rows, now - self._times[turn]) for rows in batch.tables]
        for rows in tables:
            if rows.table.name == "stall_windows":  # each replay is a stall of its own
                rows.columns["stall"] = rows["stall"] + (7 * host + window) // len(self._times) * 10**6
        if host % _ODD_EVERY == 1:
            tables = [starved(rows) if rows.table.name == "thread_windows" else rows for rows in tables]
        offset = batch.header.clock_offset_ns + self.start_ns - self._times[0]
        header = replace(
            batch.header,
            host=host_name(host),
            run=host + 1,
            sequence=FIRST_SEQUENCE + window,
            clock_offset_ns=offset,
        )
        return Batch(header, [*tables, shifted(self._rds[host], now)])


def _of_role(batch, left_out):
    def kept(rows):
        if "comm" not in rows.columns:
            return with_rds_active(rows)
        return rows.take(np.flatnonzero([not re.match(left_out, comm) for comm in rows["comm"].tolist()]))

    return Batch(batch.header, [rows for rows in map(kept, batch.tables) if len(rows)])
