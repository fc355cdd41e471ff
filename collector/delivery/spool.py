"""Batches that the broker has not yet acknowledged: a bounded queue on disk for each tier."""

from __future__ import annotations

import errno
import fcntl
import logging
import os
import re
import stat
import threading
import time
from collections import Counter, deque
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from stallscope.collector.delivery.directory import PARTIAL, Directory, is_disk_full
from stallscope.collector.delivery.losses import LossLedger, losses_with
from stallscope.common.errors import StallscopeError
from stallscope.schemas.batch import MAX_BYTES, SUFFIX
from stallscope.schemas.columns import Tier

log = logging.getLogger(__name__)

BLOCK_BYTES = 4096
# Batches that the disk refuses wait here, so a host with a full disk still reports.
MEMORY_BYTES = 2 * 2**20
_PASSING_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_NAME = re.compile(rf"(\d{{16}})-(summary|detail){re.escape(SUFFIX)}({re.escape(PARTIAL)})?")


class Entry(NamedTuple):
    number: int
    tier: Tier
    size: int  # in whole blocks, as the disk counts it
    held: bytes | None = None  # the batch itself, if it is not on disk

    @property
    def name(self) -> str:
        return f"{self.number:016}-{self.tier.value}{SUFFIX}"


def _in_blocks(size: int) -> int:
    return -(-size // BLOCK_BYTES) * BLOCK_BYTES


class Spool:
    """One thread puts; another sends each tier's oldest batch and then settles it."""

    def __init__(self, path: Path, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.bytes = dict.fromkeys(Tier, 0)
        self.dropped = dict.fromkeys(Tier, 0)
        self._queues: dict[Tier, deque[Entry]] = {tier: deque() for tier in Tier}
        self._sending: dict[Tier, Entry] = {}
        self._held_bytes = 0
        self._next_number = 0
        self._quiet_until = 0.0
        self._lock = threading.Lock()
        with ExitStack() as stack:
            self._directory = Directory(path, "--spool")
            stack.callback(self._directory.close)
            try:
                fcntl.flock(self._directory.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                ledger = self._open_ledger()
                stack.callback(os.close, ledger)
                self._ledger = LossLedger(ledger)
                self._load()
            except BlockingIOError:
                raise StallscopeError(
                    f"Another collector is using the spool {path}",
                    "Stop it, or give this one its own --spool",
                ) from None
            except OSError as error:
                raise StallscopeError(
                    f"Cannot use the spool {path}: {error.strerror}", "Give --spool a writable directory"
                ) from None
            self._resources = stack.pop_all()
        self._first_own_number = self._next_number

    def _open_ledger(self) -> int:
        try:
            return self._directory.open("losses", os.O_RDWR | os.O_CREAT)
        except OSError as error:
            if not is_disk_full(error):
                raise
            return os.memfd_create("losses")

    def _load(self) -> None:
        for name in sorted(os.listdir(self._directory.descriptor)):
            if not (match := _NAME.fullmatch(name)):
                continue
            if match[3]:
                self._directory.remove(name)
                continue
            size = os.stat(name, dir_fd=self._directory.descriptor, follow_symlinks=False).st_size
            self._add(Entry(int(match[1]), Tier(match[2]), _in_blocks(size)))

    def give_to(self, uid: int, gid: int) -> None:
        """For a process that is about to become this user. Only a spool's own directory is given away."""
        descriptor, path = self._directory.descriptor, self._directory.path
        names, found = os.listdir(descriptor), os.fstat(descriptor)
        others = [
            name for name in names if not _NAME.fullmatch(name) and name not in ("losses", "lost+found")
        ]
        if found.st_uid != uid and (others or found.st_mode & stat.S_ISVTX):
            raise StallscopeError(f"{path} is not only a spool", "Give --spool a directory of its own")
        try:
            for name in filter(_NAME.fullmatch, names):
                # The user could write here in an earlier run, and may have left a link to another file.
                file = self._directory.open(name, os.O_PATH)
                try:
                    its = os.fstat(file)
                    if stat.S_ISREG(its.st_mode) and its.st_nlink == 1 and its.st_uid != uid:
                        os.chown(f"/proc/self/fd/{file}", uid, gid)
                finally:
                    os.close(file)
            if found.st_uid != uid:
                os.fchown(descriptor, uid, gid)
        except OSError as error:
            raise StallscopeError(
                f"Cannot give the spool {path} to the collector's user: {error.strerror}",
                "Put --spool on a local file system, and allow CAP_CHOWN",
            ) from None

    def count(self, tier: Tier) -> int:
        return len(self._queues[tier]) + (tier in self._sending)

    def is_inherited(self, entry: Entry) -> bool:
        """Whether an earlier process spooled it."""
        return entry.number < self._first_own_number

    def put(self, tier: Tier, payload: bytes) -> None:
        with self._lock:
            entry = Entry(self._next_number, tier, _in_blocks(len(payload)))
            if not (self._make_room(entry) and self._store(entry, payload)):
                self._count_loss(tier, payload)
            if tier is Tier.SUMMARY:
                self._ledger.forget_taken()

    def _make_room(self, entry: Entry) -> bool:
        # Drop nothing for a batch that would not fit even then.
        if entry.size + (self.bytes[Tier.SUMMARY] if entry.tier is Tier.DETAIL else 0) > self.limit_bytes:
            return False
        while sum(self.bytes.values()) + entry.size > self.limit_bytes:
            if not self._drop_for(entry.tier):
                return False
        return True

    def _store(self, entry: Entry, payload: bytes) -> bool:
        while True:
            try:
                self._directory.write(entry.name, payload)
            except OSError as error:
                self._warn(f"Cannot write to the spool {self._directory.path}: {error.strerror}")
                if self._held_bytes + entry.size <= MEMORY_BYTES:
                    entry = entry._replace(held=payload)
                # Only a full disk is helped by dropping files. For other errors, free memory.
                elif self._drop_for(entry.tier, held_only=not is_disk_full(error)):
                    continue
                else:
                    return False
            self._add(entry)
            return True

    def _drop_for(self, tier: Tier, held_only: bool = False) -> bool:
        """Drops the oldest detail or, for the sake of a summary, the oldest summary."""
        for victims in (Tier.DETAIL, tier):
            queue = self._queues[victims]
            if entry := next((entry for entry in queue if entry.held or not held_only), None):
                queue.remove(entry)
                payload = b""
                if victims is Tier.SUMMARY:  # it may report earlier drops
                    with suppress(OSError):
                        payload = self._read(entry)
                self._count_loss(victims, payload)
                self._discard(entry)
                return True
        return False

    def _count_loss(self, tier: Tier, payload: bytes) -> None:
        self._warn(f"The spool {self._directory.path} is full: batches are being dropped")
        self.dropped[tier] += 1
        self._ledger.add(losses_with(tier, payload))

    def _warn(self, problem: str) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 60
            log.warning("%s", problem)

    def _add(self, entry: Entry) -> None:
        self._queues[entry.tier].append(entry)
        self._next_number = entry.number + 1
        self.bytes[entry.tier] += entry.size
        if entry.held:
            self._held_bytes += entry.size
            self._ledger.risk(losses_with(entry.tier, entry.held))

    def _discard(self, entry: Entry) -> None:
        self.bytes[entry.tier] -= entry.size
        if entry.held:
            self._held_bytes -= entry.size
            self._ledger.end_risk(losses_with(entry.tier, entry.held))
        else:
            self._directory.remove(entry.name)

    def _read(self, entry: Entry) -> bytes:
        # One byte over the limit is enough for the aggregator to say that it is oversized.
        return entry.held or self._directory.read(entry.name, MAX_BYTES + 1)

    def begin_sending(self, tier: Tier) -> tuple[Entry, bytes] | None:
        """The tier's oldest batch. It is safe from being dropped until `settle`."""
        while True:
            with self._lock:
                if not self._queues[tier]:
                    return None
                entry = self._sending[tier] = self._queues[tier].popleft()
            try:
                return entry, self._read(entry)
            except OSError as error:
                if error.errno in _PASSING_ERRORS:
                    self.settle(entry, acknowledged=False)
                    raise
                self._pass_over(entry, error)

    def _pass_over(self, entry: Entry, error: OSError) -> None:
        with self._lock:
            self._warn(f"Cannot read {self._directory.path / entry.name}: {error.strerror}")
            del self._sending[entry.tier]
            if isinstance(error, PermissionError):
                self.bytes[entry.tier] -= entry.size  # the file stays, for a collector that may read it
            else:
                self._count_loss(entry.tier, b"")
                self._discard(entry)

    def settle(self, entry: Entry, acknowledged: bool) -> None:
        with self._lock:
            if acknowledged:
                self._discard(entry)
            else:
                self._queues[entry.tier].appendleft(entry)
            del self._sending[entry.tier]

    def take_losses(self) -> Counter[str]:
        with self._lock:
            return self._ledger.take()

    def close(self) -> None:
        with self._lock:
            for queue in self._queues.values():
                for entry in queue:
                    if entry.held:
                        with suppress(OSError):  # if the disk still refuses, it stays counted as lost
                            self._directory.write(entry.name, entry.held)
                            self._discard(entry)
                queue.clear()
            self._resources.close()
