"""The nice values of the keeper and of what it starts.

SCHED_RESET_ON_FORK would spare the children a call, but systemd's RestrictRealtime refuses it.
"""

import os
from contextlib import suppress

NICE = -20


def hurry() -> None:
    """For this thread, and those that it starts."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, NICE)


def stop_hurrying() -> None:
    os.setpriority(os.PRIO_PROCESS, 0, max(0, os.getpriority(os.PRIO_PROCESS, 0)))
