"""What the RDS probe needs of the kernel."""

from __future__ import annotations

from stallscope.collector.core.events import enum_constants
from stallscope.collector.privileged.spec import ProbeSpec, Program
from stallscope.collector.probes import Probe, symbols
from stallscope.collector.probes.rds import records
from stallscope.collector.probes.rds.modules import CORE, RDMA

MOST_CONNECTIONS = 16384
MOST_TALLIES = 65536  # a connection's senders, errnos and workers
MOST_CALLS = 32768  # threads inside rds_sendmsg at once
BLOCKED_AFTER_NS = 100 * 10**6
FORGET_AFTER_NS = 60 * 10**9
# The kernel asks for an acknowledgement only every few messages, so an idle connection keeps some.
NOTABLE_UNACKED = 64

_KERNEL_FIELDS = {
    "TASK_TID": ["task_struct.pid"],
    "TASK_PID": ["task_struct.tgid"],
    "TASK_COMM": ["task_struct.comm"],
    "TASK_LEADER": ["task_struct.group_leader"],
    "TASK_EXIT_STATE": ["task_struct.exit_state"],
    "ITERATOR_OUTPUT": ["bpf_iter_meta.seq"],
    "SOCKET_SOCK": ["socket.sk"],
    "MESSAGE_NAME": ["msghdr.msg_name"],
    "MESSAGE_NAME_LENGTH": ["msghdr.msg_namelen"],
}
_CORE_FIELDS = {
    "SOCK_LOCAL": ["rds_sock.rs_bound_sin6.sin6_addr"],
    "SOCK_PEER": ["rds_sock.rs_conn_addr"],
    "SOCK_PEER_PORT": ["rds_sock.rs_conn_port"],
    "SOCK_TOS": ["rds_sock.rs_tos"],
    "SOCK_TRANSPORT": ["rds_sock.rs_transport"],
    "SOCK_LAST_CONN": ["rds_sock.rs_conn"],
    "TRANSPORT_NAME": ["rds_transport.t_name"],
    "CONN_LOCAL": ["rds_connection.c_laddr"],
    "CONN_PEER": ["rds_connection.c_faddr"],
    "CONN_TOS": ["rds_connection.c_tos"],
    "CONN_TRANSPORT": ["rds_connection.c_trans"],
    "CONN_HASHED": ["rds_connection.c_hash_node.pprev"],
    "CONN_PATHS": ["rds_connection.c_path"],
    "CONN_PATH_COUNT": ["rds_connection.c_npaths"],
    "CONN_PEER_CONGESTION": ["rds_connection.c_fcong"],
    "CONGESTION_PAGES": ["rds_cong_map.m_page_addrs"],
    "PATH_BYTES": ["sizeof:rds_conn_path"],
    "PATH_CONN": ["rds_conn_path.cp_conn"],
    "PATH_INDEX": ["rds_conn_path.cp_index"],
    "PATH_STATE": ["rds_conn_path.cp_state"],
    "PATH_QUEUED": ["rds_conn_path.cp_send_queue"],
    "PATH_UNACKED": ["rds_conn_path.cp_retrans"],
    "PATH_SEND_WORK": ["rds_conn_path.cp_send_w.work"],
    "PATH_TRANSPORT_DATA": ["rds_conn_path.cp_transport_data"],
    "QUEUED_ITEM": ["rds_message.m_conn_item"],
    "QUEUED_SEQUENCE": ["rds_message.m_inc.i_hdr.h_sequence"],
    "STATE_UP": ["enum:RDS_CONN_UP"],
}
_RDMA_FIELDS = {
    "IB_CONN": ["rds_ib_connection.conn"],
    "IB_POSTED": ["rds_ib_connection.i_send_ring.w_alloc_ctr"],
    "IB_COMPLETED": ["rds_ib_connection.i_send_ring.w_free_ctr"],
}
_CQE = "rds_ib_send_cqe_handler"
# What each column that rests on rds_rdma needs.
_IB_COLUMNS = {
    "ib_xmit": ("rds_ib_xmit",),
    "send_cqe": (_CQE, "IB_CONN"),
    "cqe_timed": ("rds_ib_xmit", _CQE, *_RDMA_FIELDS),
    "cqe_wait_ns": ("rds_ib_xmit", _CQE, *_RDMA_FIELDS),
}
IB_COLUMNS = tuple(_IB_COLUMNS)


def unmeasured_ib(skipped: list[str]) -> list[str]:
    return [column for column, needs in _IB_COLUMNS.items() if set(needs) & set(skipped)]


def probe_spec(probe: Probe, window_ns: int) -> ProbeSpec:
    walks = {
        "sample_connection": "rds_connections",
        "drain_connection": "rds_connections",
        "drain_tally": "rds_tallies",
        "list_blocked": "rds_calls",
    }
    programs = [
        *(Program(function=f, kind="iterator", target="bpf_map_elem", map=m) for f, m in walks.items()),
        # The return first, so that no call is ever entered and never left.
        Program(function="on_sendmsg_return", kind="fexit", target="rds_sendmsg", module=CORE),
        Program(function="on_sendmsg", kind="fentry", target="rds_sendmsg", module=CORE),
        Program(function="on_send_xmit", kind="fentry", target="rds_send_xmit", module=CORE),
        Program(function="on_path_reset", kind="fentry", target="rds_send_path_reset", module=CORE),
        Program(function="on_send_worker", kind="fentry", target="rds_send_worker", module=CORE),
        Program(function="on_send_cqe_return", kind="fexit", target=_CQE, module=RDMA, optional=True),
        Program(function="on_ib_xmit", kind="fentry", target="rds_ib_xmit", module=RDMA, optional=True),
    ]
    return probe.make_spec(
        ["rds.h", "rds.bpf.c", "rds_drain.bpf.c"],
        symbols=[
            *symbols(_KERNEL_FIELDS),
            *symbols(_CORE_FIELDS, module=CORE),
            *symbols(_RDMA_FIELDS, optional=True, module=RDMA),
        ],
        programs=programs,
        maps=["rds_connections", "rds_tallies", "rds_calls", "rds_dropped", "rds_scratch"],
        defines={
            "MOST_CONNECTIONS": MOST_CONNECTIONS,
            "MOST_TALLIES": MOST_TALLIES,
            "MOST_CALLS": MOST_CALLS,
            "BLOCKED_AFTER_NS": BLOCKED_AFTER_NS,
            "NOTABLE_UNACKED": NOTABLE_UNACKED,
            "CONNECTION_IDLE_DRAINS": max(2, FORGET_AFTER_NS // window_ns),
            "TALLY_IDLE_DRAINS": 2,
            "PATHS": 8,  # RDS_MPATH_WORKERS
            "FIRST_BUCKET": records.FIRST_BUCKET,
            "BUCKET_COUNT": records.BUCKET_COUNT,
            "CONNECTION_BYTES": records.CONNECTION.itemsize,
            "TALLY_BYTES": records.TALLY.size,
            **enum_constants(TALLY=records.TallyKind),
        },
    )
