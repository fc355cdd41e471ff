"""RDS connections: how each one's send path moved, and which host owns which address."""

from __future__ import annotations

from stallscope.schemas.columns import Column, Lifetime, Nested, Table, Tier
from stallscope.schemas.histogram import histogram

# The four functions that the classic script counts, in the order of the send path.
STAGES = ("send_msg", "send_xmit", "ib_xmit", "send_cqe")


def _measured(name: str, type: str, meaning: str) -> Column:
    return Column(name, type, f"{meaning}; null if not measured", nullable=True)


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
                Column("pid", "UInt32", "process id in the host's initial namespace; 0 for the folded rest"),
                Column("comm", "Text", "the process's name"),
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
