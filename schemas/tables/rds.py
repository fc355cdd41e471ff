"""RDS connections: what each one sent and received, and which host owns which address."""

from __future__ import annotations

import enum
from dataclasses import replace

from stallscope.schemas.columns import Column, Lifetime, Nested, Table, Tier
from stallscope.schemas.histogram import histogram

# The four functions that the classic script counts, in the order of the send path.
STAGES = ("send_msg", "send_xmit", "ib_xmit", "send_cqe")
SHORTEST_GAP_NS = 500_000
LONG_WAIT_NS = 50 * 10**6  # from which a send, or a message's wait to be read, is listed
_BOTH_ENDS = 7  # the migration that added all but the send path


class Drop(enum.IntEnum):
    CANCELLED = 0
    UNSENT_AT_CLOSE = 1
    FAILED_RDMA = 2
    NO_SOCKET = 3
    DUPLICATE = 4
    UNREAD_AT_CLOSE = 5


def _measured(name: str, type: str, meaning: str) -> Column:
    return Column(name, type, f"{meaning}; null if not measured", nullable=True)


def _added(name: str, meaning: str) -> Column:
    return replace(_measured(name, "UInt64", meaning), since=_BOTH_ENDS)


def _added_list(group: Nested) -> Nested:
    return replace(group, columns=tuple(replace(column, since=_BOTH_ENDS) for column in group.columns))


_PID = Column("pid", "UInt32", "process id in the host's initial namespace; 0 for the folded rest")
_COMM = Column("comm", "Text", "the process's name")
_ADDED_LISTS = (
    Nested(
        "receivers",
        "the processes that read most",
        (
            _PID,
            _COMM,
            Column("count", "UInt64", "messages that it read"),
            Column("bytes", "UInt64", "their payload"),
        ),
    ),
    Nested(
        "blocked",
        "the threads that waited longest in sends of 50 ms or more, or were refused for congestion",
        (
            Column("pid", "UInt32", "its process"),
            Column("tid", "UInt32", "the thread"),
            Column("port", "UInt16", "the port that it sent to"),
            Column("congested", "Bool", "whether that port was congested"),
            Column("ns", "UInt64", "the part of its waits that is not in an earlier window's row"),
        ),
    ),
    Nested(
        "unread",
        "the readers of the sockets on which a message lay for 50 ms or more",
        (
            Column(
                "pid", "UInt32", "the process that last read the socket, or else bound it; 0 if it has gone"
            ),
            Column("tid", "UInt32", "its thread"),
            _COMM,
            Column("port", "UInt16", "the socket's port"),
            Column("stopped", "Bool", "whether it was stopped or traced at the window's end"),
            Column("ns", "UInt64", "the oldest message's wait so far, or the mean of those that were read"),
        ),
    ),
    Nested(
        "drop_reasons",
        "the dropped messages by reason",
        (Column("reason", Drop, "docs/rds.md has each"), Column("count", "UInt64", "how many")),
    ),
    Nested(
        "handlers",
        "where the connection's completions were handled",
        (
            Column("side", "Text", "send or receive"),
            Column("cpu", "UInt16", "CPU number"),
            Column("irq", "UInt32", "the interrupt that the softirq followed; null if none", nullable=True),
            Column("tid", "UInt32", "the kernel thread that handled them; 0 if none"),
            Column("name", "Text", "the name of that interrupt or thread"),
            Column("samples", "UInt64", "of one completion in 16; 0 if it only ended a long gap"),
        ),
    ),
    histogram("rdma_times", "the successful RDMA transfers, from their send to their completion"),
    histogram("gaps", "the gaps that ended in the window"),
)


RDS_WINDOWS = Table(
    "rds_windows",
    Tier.SUMMARY,
    "One RDS connection in one window. One that did nothing and had nothing waiting has no row.",
    key=("local", "peer", "tos", "transport"),
    columns=(
        Column("window_ns", "UInt64", "the window's length; several windows' if the collector was late"),
        Column("local", "Text", "this host's address: dotted IPv4, or IPv6 in its shortest form"),
        Column("peer", "Text", "the other end's address, in the same form"),
        Column("tos", "UInt8", "the type of service, or lane"),
        Column("transport", "Text", "ib, tcp or loop; empty if not recorded"),
        _measured("send_msg", "UInt64", "successful calls of rds_sendmsg: messages queued"),
        _measured("send_xmit", "UInt64", "calls of rds_send_xmit: attempts to work off the queue"),
        _measured("ib_xmit", "UInt64", "calls of rds_ib_xmit: attempts to post to the adapter"),
        _measured("send_cqe", "UInt64", "calls of rds_ib_send_cqe_handler: completions, of ACKs too"),
        _measured("bytes", "UInt64", "the payload of the successful sends, RDMA transfers left out"),
        _measured("send_errors", "UInt64", "failed calls of rds_sendmsg"),
        _measured("send_ns", "UInt64", "time inside the calls of rds_sendmsg that ended in the window"),
        _measured("cqe_timed", "UInt64", "transmits timed until their completion, one at a time"),
        _measured("cqe_wait_ns", "UInt64", "the summed time that those took"),
        _measured("queued", "UInt32", "messages not yet transmitted, at the window's end"),
        _measured("unacked", "UInt32", "messages transmitted but not acknowledged, at the window's end"),
        _measured("stuck_ns", "UInt64", "the longest that one message was seen to head the queue, so far"),
        _measured("connected", "UInt8", "1 if the connection was up at the window's end, else 0"),
        _measured("reconnects", "UInt32", "times that it broke after having been up"),
        _measured("retransmits", "UInt64", "unacknowledged messages that a break put back in the queue"),
        _measured("blocked_senders", "UInt32", "threads over 100 ms into rds_sendmsg at the window's end"),
        _measured("congested_senders", "UInt32", "those of them whose destination port was congested"),
        _added("blocked_ns", "threads' time in sends of 50 ms or more"),
        _added("congested_ns", "the part of that in which they waited for a congested port"),
        _added("gap_ns", "the summed gaps: 500 µs or more in which messages waited and none moved"),
        _added("longest_gap_ns", "the longest gap that ended in the window, or 0"),
        Column(
            "longest_gap_offset_ns",
            "Int64",
            "when it began, after `time`; negative if before",
            since=_BOTH_ENDS,
        ),
        _added("arrived_msg", "messages that arrived from the peer, duplicates left out"),
        _added("arrived_bytes", "their payload"),
        _added("recv_msg", "messages from the peer that the application read"),
        _added("recv_bytes", "the bytes that those calls returned"),
        _added("unread_timed", "those of the read messages whose time of arrival is known"),
        _added("unread_ns", "the summed time that those lay unread"),
        _added("longest_unread_ns", "the longest that one lay unread, or had by the window's end"),
        _added("rdma_reads", "RDMA reads of the peer's memory that succeeded"),
        _added("rdma_writes", "RDMA writes to it that succeeded"),
        _added("rdma_read_bytes", "the bytes of those reads"),
        _added("rdma_write_bytes", "the bytes of those writes"),
        _added("rdma_failures", "RDMA transfers that were queued, and failed or were cancelled"),
        _added("drops", "messages that were dropped or cancelled, in either direction"),
    ),
    nested=(
        Nested(
            "errors",
            "the failed sends by errno",
            (Column("name", "Text", "the errno, such as EAGAIN"), Column("count", "UInt64", "how many")),
        ),
        Nested(
            "senders",
            "the processes that sent most, and those that failed or were blocked",
            (
                _PID,
                _COMM,
                Column("count", "UInt64", "its successful sends"),
                Column("bytes", "UInt64", "their payload"),
            ),
        ),
        Nested(
            "workers",
            "the kernel workers that ran the connection's send or shutdown work",
            (Column("tid", "UInt32", "the worker's thread id"),),
        ),
        histogram("send_times", "the lengths of the calls of rds_sendmsg that ended in the window"),
        *map(_added_list, _ADDED_LISTS),
    ),
)

RDS_ADDRESSES = Table(
    "rds_addresses",
    Tier.SUMMARY,
    "An address of a host that has RDS. Written when its addresses change, and every ten minutes.",
    key=("address",),
    lifetime=Lifetime.HISTORY,
    columns=(Column("address", "Text", "dotted IPv4, or IPv6 in its shortest form"),),
)
