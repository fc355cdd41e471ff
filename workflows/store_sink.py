"""Batches straight into a store, with no broker. A thread inserts, so the rings never wait for it."""

from __future__ import annotations

import threading
from collections import Counter, deque

from stallscope.collector.delivery.losses import losses_with
from stallscope.collector.stop import Stop
from stallscope.common.errors import StallscopeError
from stallscope.schemas.batch import Encoded, decode
from stallscope.schemas.columns import Tier
from stallscope.store import Store

MAX_WAITING_BYTES = 512 * 2**20
_INSERT_BYTES = 4 * 2**20
_COALESCE_S = 1.0


class StoreSink:
    """If an insert fails, it asks for a stop, and `close` raises the failure."""

    def __init__(self, store: Store, stop: Stop) -> None:
        self._store, self._stop = store, stop
        self._waiting: deque[bytes] = deque()
        self._put_bytes = self._taken_bytes = 0  # each has one writer
        self._losses: Counter[str] = Counter()
        self._failure: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._insert, name="insert", daemon=True)
        self._thread.start()

    def put(self, batch: Encoded) -> None:
        if batch.header.tier is Tier.DETAIL and self._put_bytes - self._taken_bytes > MAX_WAITING_BYTES:
            self._losses += losses_with(batch.header.tier, batch.payload)
            return
        self._put_bytes += len(batch.payload)
        self._waiting.append(batch.payload)

    def take_losses(self) -> Counter[str]:
        taken, self._losses = self._losses, Counter()
        return taken

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        if self._failure:
            raise self._failure

    def _insert(self) -> None:
        try:
            while True:
                last = self._closing.wait(_COALESCE_S)
                for group in self._groups():
                    self._store.insert([decode(payload) for payload in group])
                if last:
                    return
        except (StallscopeError, OSError) as error:
            self._failure = error
            self._stop.request()

    def _groups(self) -> list[list[bytes]]:
        groups: list[list[bytes]] = []
        size = _INSERT_BYTES
        for _ in range(len(self._waiting)):
            if size >= _INSERT_BYTES:
                groups.append([])
                size = 0
            groups[-1].append(self._waiting.popleft())
            size += len(groups[-1][-1])
        self._taken_bytes += sum(len(payload) for group in groups for payload in group)
        return groups
