"""RDMA reads and writes through RDS. The initiator prints as JSON what the kernel notified it of.

The target offers one region to whoever greets it, and ends on SIGTERM.
"""

import argparse
import ctypes
import json
import mmap
import os
import select
import signal
import socket
import struct
import sys
import threading
from collections import Counter

sys.path.append(os.path.dirname(__file__))
from rds_traffic import SOL_RDS, bind, checked, libc, pack_address, set_tos

RDMA_ARGS, RDMA_DEST, RDMA_MAP, RDMA_STATUS = 1, 2, 3, 4
READWRITE, NOTIFY_ME = 0x01, 0x20
REGION = 4096
GREETING = b"hello"


def address_of(buffer) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def connected(options: argparse.Namespace, port: int, peer_port: int) -> socket.socket:
    sock = bind(options.local, port, "ib")
    set_tos(sock, options.tos)
    name = pack_address(options.peer, peer_port)
    checked(libc.connect(sock.fileno(), name, len(name)))
    return sock


def target(options: argparse.Namespace) -> None:
    sock, region = connected(options, options.port, options.port + 1), mmap.mmap(-1, REGION)
    region.write(b"t" * REGION)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    print("ready", file=sys.stderr, flush=True)
    while True:
        if sock.recv(64) == GREETING:
            offer = struct.pack("=4Q", address_of(region), REGION, 0, READWRITE)
            sock.sendmsg([b"region"], [(SOL_RDS, RDMA_MAP, offer)])


def controls(sock: socket.socket, kind: int) -> list[bytes]:
    if not select.select([sock], [], [], 60)[0]:
        sys.exit("nothing came for a minute")
    return [data for _, its_kind, data in sock.recvmsg(64, 4096)[1] if its_kind == kind]


def initiate(options: argparse.Namespace) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    sock = connected(options, options.port + 1, options.port)
    sock.send(GREETING)
    (cookie,) = struct.unpack("=Q", controls(sock, RDMA_DEST)[0])
    # A transfer's token is its place here.
    plan = [("reads", REGION)] * options.reads + [("writes", 1000)] * options.writes
    local, counted = mmap.mmap(-1, REGION), Counter()
    source = mmap.mmap(-1, REGION)
    source.write(b"t" * REGION)

    def post(tokens: range) -> None:
        for token in tokens:
            kind, size = plan[token]
            vector = bytearray(struct.pack("=2Q", address_of(local if kind == "reads" else source), size))
            flags = NOTIFY_ME | READWRITE * (kind == "writes")
            args = struct.pack("=7Q", cookie, 0, size, address_of(vector), 1, flags, token)
            sock.sendmsg([b"moved"], [(SOL_RDS, RDMA_ARGS, args)])

    def collect(count: int) -> None:
        while count:
            for token, status in (struct.unpack_from("=Qi", each) for each in controls(sock, RDMA_STATUS)):
                kind, size = plan[token]
                counted.update({"failures": 1} if status else {kind: 1, "bytes": size})
                count -= 1

    for first in range(options.threads):
        threading.Thread(target=post, args=(range(first, len(plan), options.threads),)).start()
    collect(len(plan))
    if options.reads and local[:] != b"t" * REGION:
        sys.exit("the reads brought other bytes than the target's")
    if options.later:
        print("ready", file=sys.stderr, flush=True)
        signal.sigwait([signal.SIGUSR1])
        post(range(options.later))
        collect(options.later)
    print(json.dumps({name: counted[name] for name in ("reads", "writes", "bytes", "failures")}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=("target", "initiate"))
    parser.add_argument("--local", required=True)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--port", type=int, default=4100, help="the target's; the initiator has the next")
    parser.add_argument("--tos", type=int, default=0)
    parser.add_argument("--reads", type=int, default=0)
    parser.add_argument("--writes", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1, help="that share the socket")
    parser.add_argument("--later", type=int, default=0, help="repeat so many of the first after SIGUSR1")
    options = parser.parse_args()
    (target if options.role == "target" else initiate)(options)


if __name__ == "__main__":
    main()
