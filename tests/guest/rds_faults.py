"""Faults to put into RDS traffic, and the kernel's own counters. Each prints JSON."""

import ctypes
import json
import os
import socket
import struct
import subprocess
import sys
import time

sys.path.append(os.path.dirname(__file__))
from rds_traffic import SOL_RDS, bind, checked, libc, pack_address, set_tos

RDS_CANCEL_SENT_TO, RDS_INFO_COUNTERS = 1, 10000
PR_SET_NAME = 15


def counters() -> dict[str, int]:
    table, size = ctypes.create_string_buffer(1 << 14), ctypes.c_int(1 << 14)
    with socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET) as sock:
        checked(libc.getsockopt(sock.fileno(), SOL_RDS, RDS_INFO_COUNTERS, table, ctypes.byref(size)))
    entries = struct.iter_unpack("=32sQ", table.raw[: size.value])
    return {name.rstrip(b"\0").decode(): value for name, value in entries}


def drop(local: str, other: str, nobody: str, tos: str) -> dict[str, int]:
    """`other` is this host's too, and no host has the address `nobody`."""
    sender, receiver = bind(local, 0, "ib"), bind(other, 4200, "ib")
    set_tos(sender, int(tos))

    def send(address: str, port: int, count: int) -> int:
        for _ in range(count):
            sender.sendto(b"x" * 100, (address, port))
        return count

    dropped = {"no_socket": send(other, 4201, 7), "unread_at_close": send(other, 4200, 12) - 1}
    last = bind(other, 4202, "ib")
    send(other, 4202, 1)
    last.recv(100)  # so all before it have arrived
    receiver.recv(100, socket.MSG_PEEK)
    receiver.recv(40)
    receiver.close()
    dropped |= {"cancelled": send(nobody, 4200, 5), "unsent_at_close": send(nobody, 4201, 3)}
    sender.setsockopt(SOL_RDS, RDS_CANCEL_SENT_TO, pack_address(nobody, 4200))
    sender.close()
    return dropped


def pause_link(count: str, length_ms: str, every_ms: str) -> list[tuple[float, float]]:
    """Holds back all that leaves by eth0, and returns from when to when."""
    subprocess.run(["tc", "qdisc", "replace", "dev", "eth0", "root", "plug", "limit", "10000000"], check=True)
    pauses = []
    with subprocess.Popen(["tc", "-batch", "-"], stdin=subprocess.PIPE, text=True, bufsize=1) as tc:

        def plug(action: str, ms: float) -> float:
            print(f"qdisc change dev eth0 root plug {action}", file=tc.stdin)
            began = time.time()
            time.sleep(ms / 1000)
            return began

        plug("release_indefinite", 500)
        for _ in range(int(count)):
            start = plug("block", int(length_ms))
            pauses.append((start, plug("release_indefinite", int(every_ms) - int(length_ms))))
        print("qdisc del dev eth0 root", file=tc.stdin)
    return pauses


def hog(name: str, burst_ms: str = "0", rest_ms: str = "0") -> None:
    """Computes under that name until it is ended."""
    checked(libc.prctl(PR_SET_NAME, name.encode()))
    print("ready", file=sys.stderr, flush=True)
    while True:
        until = time.monotonic() + int(burst_ms) / 1000
        while time.monotonic() < until:
            pass
        if int(rest_ms):
            time.sleep(int(rest_ms) / 1000)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (counters, drop, pause_link, hog)}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
