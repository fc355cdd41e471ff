"""Messages into the store. Everything here blocks, so it runs on a thread of its own."""

from __future__ import annotations

import logging
import re
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from nats.aio.msg import Msg

from stallscope.schemas.batch import BadBatch, Batch, decode
from stallscope.schemas.columns import Tier
from stallscope.store import QueryFailed, Store
from stallscope.transport.broker import SENT_HEADER
from stallscope.transport.subjects import subject

log = logging.getLogger(__name__)

INSERT_BYTES = 64 * 2**20
_DECODED_OVERHEAD_BYTES = 200  # for each column; most of a small batch's memory

Rejection = tuple[Msg, str]


@dataclass(frozen=True)
class _Decoded:
    message: Msg
    batch: Batch


class Writer:
    def __init__(self, store: Store, on_stored: Callable[[Batch], None]) -> None:
        """`on_stored` sees each batch after its insert, a redelivered one again. Inserts wait for it."""
        self._store, self._on_stored = store, on_stored
        self.batches = {tier.value: 0 for tier in Tier}
        self.rows, self.bytes = self.batches.copy(), self.batches.copy()
        self.lag_s: dict[str, float] = {}
        self.insert_s = 0.0

    def write_some(self, waiting: deque[Msg]) -> list[Rejection]:
        """Stores one insert's worth from the front, and returns those of them that cannot be stored.

        If the store fails, this raises and `waiting` is as it was.
        """
        decoded, rejections, size = [], [], 0
        for message in waiting:
            try:
                batch = _checked(message)
            except BadBatch as error:
                rejections.append((message, str(error)))
                continue
            decoded.append(_Decoded(message, batch))
            size += sum(rows.nbytes + len(rows.columns) * _DECODED_OVERHEAD_BYTES for rows in batch.tables)
            if size >= INSERT_BYTES:
                break
        taken = len(decoded) + len(rejections)
        rejections += self._insert(decoded) if decoded else []
        for _ in range(taken):
            waiting.popleft()
        return rejections

    def _insert(self, decoded: list[_Decoded]) -> list[Rejection]:
        received_ns = [int(each.message.metadata.timestamp.timestamp() * 1e9) for each in decoded]
        began = time.monotonic()
        try:
            self._store.insert(
                [each.batch for each in decoded],
                sent_ns=[_sent_ns(each.message) for each in decoded],
                received_ns=received_ns,
            )
        except QueryFailed as error:
            if not error.blames_data:
                raise
            reason = error.cause
        except (ValueError, OverflowError) as error:
            reason = str(error)
        else:
            self.lag_s[decoded[0].batch.header.tier.value] = time.time() - min(received_ns) / 1e9
            for each in decoded:
                self._note_stored(each)
            return []
        finally:
            self.insert_s += time.monotonic() - began
        if len(decoded) == 1:
            return [(decoded[0].message, f"The store refused the batch: {reason}")]
        half = len(decoded) // 2
        return self._insert(decoded[:half]) + self._insert(decoded[half:])

    def _note_stored(self, stored: _Decoded) -> None:
        tier = stored.batch.header.tier.value
        self.batches[tier] += 1
        self.rows[tier] += sum(map(len, stored.batch.tables))
        self.bytes[tier] += len(stored.message.data)
        try:
            self._on_stored(stored.batch)
        except Exception as error:
            log.warning("Acting on a stored batch failed: %r", error)


def _checked(message: Msg) -> Batch:
    batch = decode(message.data)
    # The broker vouches for the subject; the batch's own word for its host is only a claim.
    if subject(batch.header.tier, batch.header.host) != message.subject:
        claim = f"{batch.header.tier.value} of the host {batch.header.host!r}"
        raise BadBatch(f"The batch claims to be {claim}, but came on {message.subject}")
    return batch


def _sent_ns(message: Msg) -> int | None:
    text = (message.headers or {}).get(SENT_HEADER, "")
    return int(text) if re.fullmatch(r"[0-9]{1,19}", text) and int(text) < 2**63 else None
