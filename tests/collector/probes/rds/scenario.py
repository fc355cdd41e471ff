"""Everything that the guest tests ask about, played once on one pair of guests."""

import json
import signal
import time
from dataclasses import dataclass, field

from tests.collector.probes.rds import thieves
from tests.collector.probes.rds.cluster import cluster, counted, ready, traffic
from tests.guest import qperf
from tests.guest.lab import RDS_FAULTS, RDS_RDMA

HELD_CONNECTIONS = 16384
FLOOD = 17000
BLOCKED_THREADS = 40
SLOW_MS = 200  # each way
DROPS_TOS, CUT_TOS, CUT_TRANSFERS = 30, 43, 3
QPERF_SERVER = "10.8.0.22"
# Each send is refused for its size, so nothing leaves the guest and no connection is set up.
_FLOOD = f"""
import socket
sender = socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET)
sender.setsockopt(276, 8, 0)
sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
sender.bind(("10.8.0.21", 0))
payload = bytes(1 << 16)
for n in range({FLOOD}):
    try:
        sender.sendto(payload, (f"10.9.{{n >> 8}}.{{n & 255}}", 4000))
    except OSError:
        pass
"""


@dataclass
class Played:
    store: object
    periods: dict = field(default_factory=dict)
    sent: dict = field(default_factory=dict)  # by case and host, the senders' own counts
    pids: dict = field(default_factory=dict)
    modules_at_start: str = ""
    received: dict = field(default_factory=dict)  # by transport and host, the receivers' own counts
    transfers: dict = field(default_factory=dict)  # by TOS, the initiators' own counts
    dropped: dict = field(default_factory=dict)  # by host
    counters: dict = field(default_factory=dict)  # by host, the kernel's, at the end of the period `counts`
    qperf: dict = field(default_factory=dict)
    pauses: list = field(default_factory=list)

    def note(self, senders):
        for key, process in senders.items():
            self.sent[key], self.pids[key] = counted(process), process.pid


def play(directory, thorough):
    """Only if `thorough` does it go on to the link's faults and a full map."""
    played = Played(directory / "store")
    with cluster(directory, played.store) as nodes:
        played.periods = nodes.periods
        with nodes.period("no rds"):
            time.sleep(5)
            played.modules_at_start = nodes.pair.a.run(["ls", "/sys/module"]).stdout
        _modules_come_late(nodes, played)
        with nodes.period("counts"):
            _exact_counts(nodes, played)
            _transfers(nodes, played)
            _drops_and_qperf(nodes, played)
            time.sleep(2)  # so that what follows is in other windows
        for guest in nodes.pair.guests:
            played.counters[guest.name] = json.loads(guest.run([*RDS_FAULTS, "counters"]).stdout)
        time.sleep(1)
        for scene in thieves.SCENES:
            scene(nodes, played)
        _blocked_senders(nodes, played)
        if thorough:
            _link_faults(nodes, played)
            nodes.pair.a.run(["/usr/bin/python3", "-I", "-S", "-c", _FLOOD])
    return played


def _modules_come_late(nodes, played):
    """TCP traffic runs on rds alone, and on through the loading of rds_rdma."""
    nodes.load_modules(rdma=False)
    guests = nodes.pair.guests
    receivers = ready(
        [traffic(guest, "receive", local=guest.addresses[2], transport="tcp") for guest in guests]
    )
    senders = {}
    for guest in guests:
        senders["tcp", guest.name] = traffic(
            guest,
            "send",
            local=guest.addresses[2],
            peer=[nodes.other(guest).addresses[2], guest.addresses[2]],
            transport="tcp",
            rate=20,
        )
        # If both ends connect at once, the kernel can reset one's attempt and block its sender for seconds.
        ready(senders.values())
        time.sleep(0.5)
    with nodes.period("rds alone"):
        time.sleep(3)
    nodes.load_modules(rdma=True)
    for sender in senders.values():
        sender.signal(signal.SIGTERM)
    played.note(senders)
    _note_received(nodes, played, "tcp", receivers)


def _note_received(nodes, played, transport, receivers):
    time.sleep(0.5)
    for guest, receiver in zip(nodes.pair.guests, receivers, strict=True):
        receiver.signal(signal.SIGTERM)
        played.received[transport, guest.name] = counted(receiver)
        played.pids["receiver", transport, guest.name] = receiver.pid


def _exact_counts(nodes, played):
    receivers = [
        traffic(g, "receive", local=[*g.addresses, g.addresses6[0]], threads=3) for g in nodes.pair.guests
    ]
    ready(receivers)
    senders = {}
    for guest in nodes.pair.guests:
        peer = nodes.other(guest)
        near, far = guest.addresses, peer.addresses
        cases = {
            "lanes": {"tos": [1, 2, 3], "count": 100, "size": 5000},
            "shared socket": {"peer": [far[0], far[0], far[0], far[1]], "tos": 4, "threads": 2},
            "connected": {"tos": 5, "connect": True},
            "ipv6": {"local": guest.addresses6[0], "peer": peer.addresses6[0], "tos": 6},
            "empty": {"tos": 7, "size": 0, "count": 20},
        }
        for case, options in cases.items():
            given = {"local": near[0], "peer": far[0], "count": 200} | options
            senders[case, guest.name] = traffic(guest, "send", **given)
    played.note(senders)
    _note_received(nodes, played, "ib", receivers)


def _rdma(initiator, local, target, peer, tos, **options):
    """Starts both ends. Only 6.12's soft-RoCE can offer memory."""
    shared = {"tos": tos, "port": 4100 + 2 * tos}
    (offering,) = ready([traffic(target, "target", RDS_RDMA, local=peer, peer=local, **shared)])
    return offering, traffic(initiator, "initiate", RDS_RDMA, local=local, peer=peer, **shared, **options)


def _transfers(nodes, played):
    a, b = nodes.pair.guests
    ends = {
        40: (a, a.addresses[0], b, b.addresses[0]),
        41: (a, a.addresses6[0], b, b.addresses6[0]),
        42: (b, b.addresses[0], b, b.addresses[1]),
    }
    started = {tos: _rdma(*each, tos, reads=10 + tos, writes=70, threads=3) for tos, each in ends.items()}
    for tos, (target, initiator) in started.items():
        played.transfers[tos] = json.loads(initiator.wait().stdout)
        target.stop()


def _drops_and_qperf(nodes, played):
    a, b = nodes.pair.guests
    with qperf.serve(b):
        dropping = {
            g.name: g.start([*RDS_FAULTS, "drop", *g.addresses[:2], "10.8.0.99", DROPS_TOS]) for g in (a, b)
        }
        played.dropped = {name: json.loads(process.wait().stdout) for name, process in dropping.items()}
        played.qperf = qperf.measure(a, QPERF_SERVER, "rds_lat", 1)


def _blocked_senders(nodes, played):
    """A receiver that stops reading congests its port, and every thread that sends to it blocks."""
    a, b = nodes.pair.guests
    lane = {"local": a.addresses[1], "peer": b.addresses[1], "port": 4001}
    (receiver,) = ready([traffic(b, "receive", local=b.addresses[1], port=4001)])
    receiver.signal(signal.SIGSTOP)
    with nodes.period("congested"):
        # With no count, so that no thread can finish before the receiver's buffer is full.
        (sender,) = ready([traffic(a, "send", **lane, tos=8, size=4000, threads=BLOCKED_THREADS)])
        too_large = traffic(a, "send", **lane, tos=9, size=2**20 + 1, count=30)
        time.sleep(8)
        sender.signal(signal.SIGTERM)
        receiver.signal(signal.SIGCONT)
        played.note({("blocked", a.name): sender, ("too large", a.name): too_large})
    time.sleep(1)


def _link_faults(nodes, played):
    a, b = nodes.pair.guests
    ready([traffic(guest, "receive", local=guest.addresses[:2]) for guest in (a, b)])
    # Set up from the other end first: under emulation that can take long enough to be a stall.
    opener = traffic(b, "send", local=b.addresses[0], peer=a.addresses[1], tos=10, count=1, linger=60)
    played.note({("opener", b.name): opener})
    target, initiator = _rdma(
        a, a.addresses[0], b, b.addresses[0], CUT_TOS, reads=CUT_TRANSFERS, later=CUT_TRANSFERS
    )
    ready([initiator])
    target.stop()  # the kernel ends no connection while its memory is on offer
    (sender,) = ready([traffic(a, "send", local=a.addresses[1], peer=b.addresses[0], tos=10, rate=25)])
    with nodes.period("healthy"):
        time.sleep(10)
    with nodes.period("slow"):
        nodes.pair.slow_link(delay_ms=SLOW_MS)
        time.sleep(10)
        nodes.pair.link_up()
    time.sleep(6)
    with nodes.period("down"):
        nodes.pair.link_down()
        initiator.signal(signal.SIGUSR1)
        time.sleep(10)
        nodes.pair.link_up()
    sender.signal(signal.SIGTERM)
    played.note({("faults", a.name): sender})
    played.transfers[CUT_TOS] = json.loads(initiator.wait().stdout)
