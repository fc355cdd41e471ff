"""Which columns rest on which of the kernel's functions and fields. features.h has the same groups."""

from __future__ import annotations

from collections.abc import Collection

from stallscope.collector.probes.rds.spec import CANCEL_FIELDS, INCOMING_FIELDS, TRANSFER_FIELDS

_CQE = ("rds_ib_send_cqe_handler", "IB_CONN")
_ARRIVALS = ("rds_recv_incoming", *INCOMING_FIELDS)
_GAPS = "gap_ns longest_gap_ns"
_RDMA = "rdma_reads rdma_writes rdma_read_bytes rdma_write_bytes rdma_failures"
_OF_ALL = {
    "send_xmit": ("rds_send_xmit",),
    "reconnects retransmits": ("rds_send_path_reset", "rds_send_xmit"),
    "congested_ns": ("rds_cong_map_updated",),
    "arrived_msg arrived_bytes": _ARRIVALS,
    "drops": (*_ARRIVALS, "rds_message_wait", "rds_clear_recv_queue", *CANCEL_FIELDS),
}


def _reads(copy: str) -> dict[str, tuple[str, ...]]:
    needed = ("rds_recvmsg", copy, *INCOMING_FIELDS)
    return {"recv_msg recv_bytes": needed, "unread_timed unread_ns longest_unread_ns": (*needed, *_ARRIVALS)}


_NEEDS = {
    "ib": {
        **_OF_ALL,
        **_reads("rds_ib_inc_copy_to_user"),
        "ib_xmit": ("rds_ib_xmit",),
        "send_cqe": _CQE,
        "cqe_timed cqe_wait_ns": ("rds_ib_xmit", *_CQE, "IB_POSTED", "IB_COMPLETED"),
        _GAPS: (
            *("rds_send_xmit", "rds_ib_xmit", *_CQE),
            *("IB_SIGNALLED", "COMPLETION_REQUEST", "COMPLETION_STATUS", "QUEUED_FLAGS"),
        ),
        f"{_RDMA} drops": (
            "rds_cmsg_rdma_args",
            "rds_rdma_send_complete",
            "rds_rdma_free_op",
            *TRANSFER_FIELDS,
        ),
    },
    "tcp": {
        **_OF_ALL,
        **_reads("rds_tcp_inc_copy_to_user"),
        _GAPS: ("rds_send_xmit", "rds_tcp_xmit", "QUEUED_PATH"),
    },
    "loop": {**_OF_ALL, **_reads("rds_message_inc_copy_to_user")},
}


def lacking(skipped: Collection[str], transport: str) -> list[str]:
    needed = {name for names in _NEEDS[transport].values() for name in names}
    return [name for name in skipped if name in needed]


def unmeasured(skipped: Collection[str]) -> dict[str, list[str]]:
    """For each transport, the columns that are null."""
    unseen = set() if "CANCELS_UNSEEN" in skipped else {"rds_message_wait"}
    missing = unseen | set(skipped)
    return {
        transport: [
            name for names, needed in needs.items() if missing & set(needed) for name in names.split()
        ]
        for transport, needs in _NEEDS.items()
    }
