"""Ways for a process to give up power for good. Each acts on the calling thread and on what it starts."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from collections.abc import Collection

DAC_OVERRIDE, DAC_READ_SEARCH, KILL, SETGID, SETUID, SETPCAP = 1, 2, 5, 6, 7, 8
SYS_PTRACE, SYS_ADMIN, SYS_RESOURCE, SYSLOG, PERFMON, BPF, CHECKPOINT_RESTORE = 19, 21, 24, 34, 38, 39, 40

_SET_DUMPABLE, _SET_SECCOMP, _BOUNDING_READ, _BOUNDING_DROP, _SET_NO_NEW_PRIVS = 4, 22, 23, 24, 38
_SECCOMP_FILTER = 2
_CAPABILITY_VERSION = 0x20080522
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# socket, connect, bind and io_uring_setup; and ptrace, process_vm_writev and pidfd_getfd.
_FORBIDDEN_CALLS = {
    "x86_64": (41, 42, 49, 425, 101, 311, 438),
    "aarch64": (198, 203, 200, 425, 117, 271, 438),
}
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
_X32_CALLS = 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _prctl(option: int, first: int, second: int = 0) -> int:
    result: int = _libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0)))
    return result


def held(kind: str = "Eff") -> int:
    """One of the capability sets, as a mask."""
    with open("/proc/thread-self/status") as status:
        return next(int(line.split()[1], 16) for line in status if line.startswith(f"Cap{kind}:"))


def is_known(capability: int) -> bool:
    return _prctl(_BOUNDING_READ, capability) >= 0


def forbid_new_privileges(wanted: int) -> None:
    """No program that it runs can gain a privilege, nor have a capability outside the mask."""
    _checked(_prctl(_SET_NO_NEW_PRIVS, 1))
    if held() >> SETPCAP & 1:  # without that, no_new_privs alone does the job
        for capability in range(64):
            if is_known(capability) and not wanted >> capability & 1:
                _checked(_prctl(_BOUNDING_DROP, capability))


def forbid_dumps() -> None:
    """Nor can another process of its user read its memory."""
    _checked(_prctl(_SET_DUMPABLE, 0))


def keep_capabilities(wanted: int) -> None:
    sets = [wanted & held(kind) for kind in ("Eff", "Prm", "Inh")]
    halves = struct.pack("=6I", *(mask & 0xFFFFFFFF for mask in sets), *(mask >> 32 for mask in sets))
    _checked(_libc.capset(ctypes.create_string_buffer(struct.pack("=Ii", _CAPABILITY_VERSION, 0)), halves))


def confine(capabilities: Collection[int]) -> None:
    """To these, and off the network: it can still make a pair of sockets, but no other, and connect none."""
    mask = sum(1 << capability for capability in set(capabilities))
    forbid_new_privileges(mask)
    keep_capabilities(mask)
    _filter_calls(_FORBIDDEN_CALLS[os.uname().machine], if_listed=_REFUSE, otherwise=_ALLOW)


def allow_only(calls: Collection[int]) -> None:
    _filter_calls(calls, if_listed=_ALLOW, otherwise=_REFUSE)


def _filter_calls(calls: Collection[int], if_listed: int, otherwise: int) -> None:
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    # Each is an operation, how far to jump if true and if false, and a value.
    program = [
        (load, 0, 0, 4),
        (if_equal, 0, len(calls) + 4, _ARCHITECTURES[os.uname().machine]),
        (load, 0, 0, 0),
        (if_at_least, len(calls) + 2, 0, _X32_CALLS),
        *((if_equal, len(calls) - index, 0, call) for index, call in enumerate(calls)),
        (answer, 0, 0, otherwise),
        (answer, 0, 0, if_listed),
        (answer, 0, 0, _REFUSE),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in program))
    described = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(code)))
    _checked(_prctl(_SET_SECCOMP, _SECCOMP_FILTER, ctypes.addressof(described)))
