"""Leaves the unwinder able to compute, and to read what it is handed, and nothing else."""

from __future__ import annotations

import os
import resource

from stallscope.collector.privileged import confinement

NOBODY = 65534
MOST_MEMORY_BYTES, MOST_FILES = 512 << 20, 1024
# By name, with the numbers on x86_64 and on aarch64.
CALLS = {
    "read": (0, 63),
    "pread64": (17, 67),
    "lseek": (8, 62),
    "fstat": (5, 80),
    "newfstatat": (262, 79),
    "fcntl": (72, 25),
    "close": (3, 57),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "recvfrom": (45, 207),
    "recvmsg": (47, 212),
    "brk": (12, 214),
    "mmap": (9, 222),
    "mremap": (25, 216),
    "munmap": (11, 215),
    "mprotect": (10, 226),
    "madvise": (28, 233),
    "futex": (202, 98),
    "clock_gettime": (228, 113),
    "setitimer": (38, 103),
    "rt_sigaction": (13, 134),
    "rt_sigreturn": (15, 139),
    "exit_group": (231, 94),
}


def enter() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY_BYTES,) * 2)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (min(MOST_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1]),) * 2
    )
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    if confinement.held() >> confinement.SETUID & confinement.held() >> confinement.SETGID & 1:
        os.setgroups([])
        os.setresgid(NOBODY, NOBODY, NOBODY)
        os.setresuid(NOBODY, NOBODY, NOBODY)
    confinement.forbid_new_privileges(0)
    confinement.keep_capabilities(0)
    confinement.forbid_dumps()
    confinement.allow_only([numbers[os.uname().machine != "x86_64"] for numbers in CALLS.values()])
