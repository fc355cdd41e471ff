"""Only for guests: hands every thread to sched_ext, until it is ended.

A scheduler with a name and no programs gets the kernel's default, which is one queue for all CPUs.
"""

import ctypes
import signal
import struct
from pathlib import Path

from stallscope.collector.privileged.bpf import _call as bpf
from stallscope.collector.privileged.btf import Btf

MAP_CREATE, MAP_UPDATE, BTF_LOAD, LINK_CREATE = 0, 2, 18, 28
STRUCT, OPERATIONS_MAP, OPERATIONS_LINK, BY_LINK = 4, 26, 44, 1 << 13
OPERATIONS = "bpf_struct_ops_sched_ext_ops"

types = Btf(Path("/sys/kernel/btf/vmlinux").read_bytes(), None)
(_, size), (name_at, _) = types.member(OPERATIONS), types.member(f"{OPERATIONS}.data.name")
# The map wants BTF of its own, though it uses none of it: a header, and one integer.
header = struct.pack("=HBBIIIII", 0xEB9F, 1, 0, 24, 0, 16, 16, 5)
own = ctypes.create_string_buffer(header + struct.pack("=IIII", 1, 1 << 24, 4, 32) + b"\0int")
own_types = bpf(BTF_LOAD, "=QQI", ctypes.addressof(own), 0, len(own))[0]
shape = (OPERATIONS_MAP, 4, size, 1, BY_LINK, own_types, next(types._find(STRUCT, OPERATIONS)))
scheduler = bpf(MAP_CREATE, "=IIIII28xI8xI", *shape)[0]
key, value = ctypes.create_string_buffer(4), ctypes.create_string_buffer(bytes(name_at) + b"fifo", size)
bpf(MAP_UPDATE, "=I4xQQ", scheduler, ctypes.addressof(key), ctypes.addressof(value))
bpf(LINK_CREATE, "=III", scheduler, 0, OPERATIONS_LINK)
print(Path("/sys/kernel/sched_ext/state").read_text(), flush=True)
signal.pause()
