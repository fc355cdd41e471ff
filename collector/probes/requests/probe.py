"""The requests probe. The waits probe makes its rows, since a chain runs through the facts of both."""

from __future__ import annotations

from stallscope.collector.live import topology
from stallscope.collector.privileged.spec import ProbeSpec, Program
from stallscope.collector.probes import Probe, symbols
from stallscope.collector.probes.waits import endpoints
from stallscope.collector.settings import Settings
from stallscope.collector.stalls.facts import USUAL_AFTER
from stallscope.schemas.waits import UNUSUAL_TIMES

_FIELDS = {
    "SOCKET_PROTOCOL": ["sock.sk_protocol"],
    "SOCKET_BACKLOG": ["sock.sk_max_ack_backlog"],
    "SOCKET_QUEUED": ["sock.sk_receive_queue.qlen"],
    "SOCK_SOCKET": ["sock.sk_socket"],
    "SOCKET_FILE": ["socket.file"],
    "TCP_RECEIVED_AT": ["inet_connection_sock.icsk_ack.lrcvtime"],
    "TCP_RECEIVED_TO": ["tcp_sock.rcv_nxt"],
    "TCP_WRITTEN_TO": ["tcp_sock.write_seq"],
    "TCP_SENT_AT": ["tcp_sock.lsndtime"],
    "TCP_SEGMENTS_SENT": ["tcp_sock.data_segs_out"],
    "TCP_RETRANSMITS": ["inet_connection_sock.icsk_retransmits"],
}
_SEND, _UNIX, _UDP = 1, 2, 4
_TRACEPOINTS = {"sock_send_length": _SEND, "sock_recv_length": 0}
_FUNCTIONS = {
    "tcp_sendmsg": _SEND,
    "tcp_recvmsg": 0,
    "udp_sendmsg": _UDP | _SEND,
    "udp_recvmsg": _UDP,
    "unix_stream_sendmsg": _UNIX | _SEND,
    "unix_stream_recvmsg": _UNIX,
}
_PROGRAMS = [
    *(
        Program(function="on_socket_call", kind="tracepoint", target=target, constant=call, optional=True)
        for target, call in _TRACEPOINTS.items()
    ),
    *(
        Program(
            function="on_socket_call",
            kind="fexit",
            target=target,
            constant=call,
            unless="sock_send_length",
            optional=bool(call & _UNIX),
        )
        for target, call in _FUNCTIONS.items()
    ),
    Program(function="on_tcp_state", kind="tracepoint", target="inet_sock_set_state"),
    Program(function="list_open_requests", kind="iterator", target="task_file"),
]


class RequestsProbe(Probe):
    name = "requests"
    purpose = "open requests on sockets, and each service's latency"
    requires = ("sched", "waits")

    def spec(self, settings: Settings) -> ProbeSpec:
        cpus = len(topology.cpus("present"))
        return self.make_spec(
            ["busy.h", "requests.bpf.c"],
            programs=_PROGRAMS,
            symbols=symbols(_FIELDS),
            maps=["endpoints", "request_period", "busy_sockets"],
            defines={
                "MOST_ENDPOINTS": 512 + 64 * cpus,
                "MOST_SOCKETS": min(8192 + 1024 * cpus, 1 << 17),
                "ENDPOINT_BYTES": endpoints.ENDPOINT.itemsize,
                "FIRST_REQUEST_BUCKET": endpoints.FIRST_BUCKET,
                "REQUEST_BUCKETS": endpoints.BUCKET_COUNT,
                "TICK_NS": endpoints.TICK_NS,
                "BUSY_SHIFT": endpoints.BUSY_SHIFT,
                "BUSY_SLOT_KEPT_NS": 2 * settings.window_ns + 10**9,
                "ON_SEND": _SEND,
                "ON_UDP": _UDP,
                "ON_UNIX": _UNIX,
                "USUAL_AFTER": USUAL_AFTER,
                "UNUSUAL_TIMES": UNUSUAL_TIMES,
            },
        )

    def limits(self, settings: Settings, skipped: list[str]) -> str:
        return "this kernel does not show Unix sockets" if "unix_stream_sendmsg" in skipped else ""


PROBE = RequestsProbe()
