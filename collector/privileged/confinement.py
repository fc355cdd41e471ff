"""Ways for a process to give up power for good. Each acts on the calling thread and on what it starts."""

from __future__ import annotations

import ctypes
import errno
import os
import struct

DAC_OVERRIDE, DAC_READ_SEARCH, SETPCAP, SYS_ADMIN, SYS_RESOURCE = 1, 2, 8, 21, 24
SYSLOG, PERFMON, BPF = 34, 38, 39

_SET_SECCOMP, _BOUNDING_READ, _BOUNDING_DROP, _SET_NO_NEW_PRIVS = 22, 23, 24, 38
_SECCOMP_FILTER = 2
_CAPABILITY_VERSION = 0x20080522
# The architecture as seccomp names it, and its socket, connect, bind and io_uring_setup.
_NETWORK_CALLS = {"x86_64": (0xC000003E, (41, 42, 49, 425)), "aarch64": (0xC00000B7, (198, 203, 200, 425))}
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


def keep_capabilities(wanted: int) -> None:
    sets = [wanted & held(kind) for kind in ("Eff", "Prm", "Inh")]
    halves = struct.pack("=6I", *(mask & 0xFFFFFFFF for mask in sets), *(mask >> 32 for mask in sets))
    _checked(_libc.capset(ctypes.create_string_buffer(struct.pack("=Ii", _CAPABILITY_VERSION, 0)), halves))


def forbid_networking() -> None:
    """It can still make a pair of sockets, but no other, and can connect none."""
    architecture, calls = _NETWORK_CALLS[os.uname().machine]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    allow, refuse = 0x7FFF0000, 0x00050000 | errno.EPERM
    # Each is an operation, how far to jump if true and if false, and a value. Every jump is to the last.
    program = [
        (load, 0, 0, 4),
        (if_equal, 0, len(calls) + 3, architecture),
        (load, 0, 0, 0),
        (if_at_least, len(calls) + 1, 0, _X32_CALLS),
        *((if_equal, len(calls) - index, 0, call) for index, call in enumerate(calls)),
        (answer, 0, 0, allow),
        (answer, 0, 0, refuse),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in program))
    described = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(code)))
    _checked(_prctl(_SET_SECCOMP, _SECCOMP_FILTER, ctypes.addressof(described)))
