"""What the aggregator does when a capture is stored: it asks the peers of an RDS stall for theirs, and
moves detail that had been streamed into the capture's retention class.
"""

from __future__ import annotations

import glob
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from stallscope.schemas.batch import Batch
from stallscope.schemas.columns import Retention
from stallscope.schemas.tables.captures import CAPTURE_SPANS
from stallscope.store import Store
from stallscope.transport.capture import LONGEST_LAST_NS, LONGEST_NEXT_NS, Request

log = logging.getLogger(__name__)

MOST_PEERS = 16
# A peer's recorder has long moved on by then, even allowing for the hosts' clocks.
_STALE_NS = 300 * 10**9
_REMEMBERED = 1024
_OWNERS = """
    SELECT host, groupUniqArray(address) AS addresses FROM rds_addresses
    WHERE address IN {addresses:Array(String)} AND time > now() - INTERVAL 1 HOUR
    GROUP BY host ORDER BY max(time) DESC, host"""


class CaptureFollower:
    def __init__(self, store: Store, request: Callable[[bytes], bool]) -> None:
        self._store, self._request = store, request
        self._asked: deque[tuple[str, str]] = deque(maxlen=_REMEMBERED)

    def on_stored(self, batch: Batch) -> None:
        host = batch.header.host
        for rows in batch.tables:
            if rows.table is CAPTURE_SPANS and len(rows):
                capture = rows.records()[0]  # a collector sends each in a batch of its own
                end = capture["time"] + min(capture["duration_ns"], LONGEST_LAST_NS + LONGEST_NEXT_NS)
                if capture["peers"] and time.time_ns() - end < _STALE_NS:
                    self._ask_peers(host, capture)
                if capture["streamed"]:
                    self._store.pin(host, capture["time"], end, Retention.CAPTURE)

    def _ask_peers(self, host: str, capture: dict[str, Any]) -> None:
        if (host, capture["id"]) in self._asked:
            return
        addresses = [peer["address"] for peer in capture["peers"][:MOST_PEERS]]
        owners = {
            row["host"]: row["addresses"] for row in self._store.query(_OWNERS, {"addresses": addresses})
        }
        own = set(owners.pop(host, ()))
        peers = [peer for peer, held in owners.items() if set(held) - own][:MOST_PEERS]
        if not peers:
            return
        request = Request([glob.escape(peer) for peer in peers], peer_of=host, id=capture["id"])
        if self._request(request.encode()):
            self._asked.append((host, capture["id"]))
            log.info("%s saw an RDS stall, so a capture was asked of %s", host, ", ".join(peers))
