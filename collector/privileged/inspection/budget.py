"""A share of a CPU that some work may take."""

from __future__ import annotations

import time


class Budget:
    """What is not used is saved, up to `most_s`."""

    def __init__(self, share: float, most_s: float) -> None:
        self._share, self._most_ns = share, most_s * 1e9
        self._left_ns, self._at = self._most_ns, time.monotonic_ns()

    def allows(self) -> bool:
        now = time.monotonic_ns()
        self._left_ns, self._at = min(self._most_ns, self._left_ns + (now - self._at) * self._share), now
        return self._left_ns > 0

    def spend(self, cpu_ns: int) -> None:
        self._left_ns -= cpu_ns
