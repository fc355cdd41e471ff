"""What the RDS probe needs of the kernel."""

from __future__ import annotations

from stallscope.collector.core.events import enum_constants
from stallscope.collector.live.rings import Layout
from stallscope.collector.privileged.spec import ProbeSpec, Program
from stallscope.collector.probes import Probe, symbols
from stallscope.collector.probes.rds import records, tallies
from stallscope.collector.probes.rds.modules import CORE, RDMA, TCP
from stallscope.schemas.tables.rds import LONG_WAIT_NS, SHORTEST_GAP_NS, Drop

MOST_CONNECTIONS = 16384
MOST_TALLIES = 65536  # a connection's processes, errnos, workers and handlers
MOST_THREADS = 32768  # that have sent or read in the last two windows
MOST_SOCKETS = 65536
MOST_TRANSFERS = 32768  # under way at once
MOST_UNREAD_AT_CLOSE = 1024  # the verifier follows each turn of a loop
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
    "TASK_STATE": ["task_struct.__state", "task_struct.state"],
    "TASK_FLAGS": ["task_struct.flags"],
    "FILE_INODE": ["file.f_inode"],
    "FILE_DATA": ["file.private_data"],
    "INODE_MODE": ["inode.i_mode"],
    "SOCK_FAMILY": ["sock.__sk_common.skc_family"],
    "SOCK_SOCKET": ["sock.sk_socket"],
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
    "PATH_FLAGS": ["rds_conn_path.cp_flags"],
    "PATH_QUEUED": ["rds_conn_path.cp_send_queue"],
    "PATH_UNACKED": ["rds_conn_path.cp_retrans"],
    "PATH_SEND_WORK": ["rds_conn_path.cp_send_w.work"],
    "PATH_TRANSPORT_DATA": ["rds_conn_path.cp_transport_data"],
    "QUEUED_ITEM": ["rds_message.m_conn_item"],
    "QUEUED_SEQUENCE": ["rds_message.m_inc.i_hdr.h_sequence"],
    "QUEUED_CONN": ["rds_message.m_inc.i_conn"],
    "STATE_UP": ["enum:RDS_CONN_UP"],
}
# A kernel that lacks one of the rest loses only the columns that needs.py says.
INCOMING_FIELDS = {
    "INCOMING_CONN": ["rds_incoming.i_conn"],
    "INCOMING_ITEM": ["rds_incoming.i_item"],
    "INCOMING_REFERENCES": ["rds_incoming.i_refcount"],
    "INCOMING_SEQUENCE": ["rds_incoming.i_hdr.h_sequence"],
    "INCOMING_LENGTH": ["rds_incoming.i_hdr.h_len"],
    "INCOMING_PORT": ["rds_incoming.i_hdr.h_dport"],
    "INCOMING_FLAGS": ["rds_incoming.i_hdr.h_flags"],
    "INCOMING_TRACE": ["rds_incoming.i_rx_lat_trace"],
    "SOCK_RECEIVED": ["rds_sock.rs_recv_queue"],
}
CANCEL_FIELDS = {
    "QUEUED_SOCK": ["rds_message.m_rs"],
    "QUEUED_FLAGS": ["rds_message.m_flags"],
    "QUEUED_FINAL_OP": ["rds_message.m_final_op"],
}
TRANSFER_FIELDS = {
    "RDMA_OPERATION": ["rds_message.rdma"],
    "RDMA_BYTES": ["rds_message.rdma.op_bytes"],
    "RDMA_IS_WRITE": ["bit:rds_message.rdma.op_write"],
}
_OTHER_FIELDS = {
    "QUEUED_PATH": ["rds_message.m_inc.i_conn_path"],
    "PATH_TRANSMITTING": ["rds_conn_path.cp_xmit_rm"],
    # Only UEK has it. There most cancelled messages go by a way that has no function to attach to.
    "CANCELS_UNSEEN": ["rds_connection.c_dr_sock_cancel_refs"],
}
_IB_FIELDS = {
    "IB_CONN": ["rds_ib_connection.conn"],
    "IB_POSTED": ["rds_ib_connection.i_send_ring.w_alloc_ctr"],
    "IB_COMPLETED": ["rds_ib_connection.i_send_ring.w_free_ctr"],
    "IB_SIGNALLED": ["rds_ib_connection.i_signaled_sends"],
    "COMPLETION_REQUEST": ["ib_wc.wr_id"],
    "COMPLETION_STATUS": ["ib_wc.status"],
}
# In the order of attaching: what ends a thing comes before what begins it.
_OPTIONAL = {
    CORE: {
        "on_send_xmit": "rds_send_xmit",
        "on_path_reset": "rds_send_path_reset",
        "on_send_worker": "rds_send_worker",
        "on_conn_destroy": "rds_conn_destroy",
        "on_congestion_update": "rds_cong_map_updated",
        "on_message_wait": "rds_message_wait",
        "on_rdma_free": "rds_rdma_free_op",
        "on_rdma_complete": "rds_rdma_send_complete",
        "on_rdma_args": "rds_cmsg_rdma_args",
        "on_clear_recv_queue": "rds_clear_recv_queue",
        "on_bind_return": "rds_bind",
        "on_recvmsg_return": "rds_recvmsg",
        "on_loop_copy": "rds_message_inc_copy_to_user",
        "on_arrival_return": "rds_recv_incoming",
    },
    RDMA: {
        "on_send_cqe_return": "rds_ib_send_cqe_handler",
        "on_ib_xmit": "rds_ib_xmit",
        "on_ib_copy": "rds_ib_inc_copy_to_user",
    },
    TCP: {"on_tcp_xmit_return": "rds_tcp_xmit", "on_tcp_copy": "rds_tcp_inc_copy_to_user"},
}
# They write tallies, and run in this order before the connections are drained.
TALLY_WALKS = {
    "list_front_blocked": "rds_front_threads",
    "list_blocked": "rds_threads",
    "list_unread": "rds_readers",
    "drain_front_tally": "rds_front_tallies",
    "drain_tally": "rds_tallies",
}
_WALKS = {"sample_connection": "rds_indexes", "drain_connection": "rds_indexes", **TALLY_WALKS}
_OTHER_MAPS = ("connections", "recent", "free", "totals", "interrupts", "stamps", "transfers")


def _traced(function: str, target: str, module: str, optional: bool) -> Program:
    if function.endswith("_return"):
        return Program(function=function, kind="fexit", target=target, module=module, optional=optional)
    return Program(function=function, kind="fentry", target=target, module=module, optional=optional)


def probe_spec(probe: Probe, window_ns: int) -> ProbeSpec:
    programs = [
        *(Program(function=f, kind="iterator", target="bpf_map_elem", map=m) for f, m in _WALKS.items()),
        Program(function="find_readers", kind="iterator", target="task_file"),
        _traced("on_sendmsg_return", "rds_sendmsg", CORE, optional=False),
        _traced("on_sendmsg", "rds_sendmsg", CORE, optional=False),
        *(_traced(*pair, module, True) for module, pairs in _OPTIONAL.items() for pair in pairs.items()),
        Program(function="on_irq_entry", kind="tracepoint", target="irq_handler_entry"),
    ]
    headers = ("features", "rds", "tallies", "threads", "sends", "gaps", "transfers")
    sources = ("send", "transports", "rdma", "receive", "drain")
    return probe.make_spec(
        [*(f"{name}.h" for name in headers), *(f"{name}.bpf.c" for name in sources)],
        symbols=[
            *symbols(_KERNEL_FIELDS),
            *symbols(_CORE_FIELDS, module=CORE),
            *symbols(INCOMING_FIELDS | CANCEL_FIELDS | TRANSFER_FIELDS | _OTHER_FIELDS, True, CORE),
            *symbols(_IB_FIELDS, optional=True, module=RDMA),
        ],
        programs=programs,
        maps=[*dict.fromkeys(_WALKS.values()), *(f"rds_{name}" for name in _OTHER_MAPS)],
        defines={
            "MOST_CONNECTIONS": MOST_CONNECTIONS,
            "MOST_TALLIES": MOST_TALLIES,
            "MOST_THREADS": MOST_THREADS,
            "MOST_SOCKETS": MOST_SOCKETS,
            "MOST_TRANSFERS": MOST_TRANSFERS,
            "MOST_UNREAD_AT_CLOSE": MOST_UNREAD_AT_CLOSE,
            "FRONT_BITS": 10,
            "RECENT_BITS": 17,
            "STAMP_BITS": 17,
            "POSSIBLE_CPUS": Layout.for_host().possible_cpus,
            "BLOCKED_AFTER_NS": BLOCKED_AFTER_NS,
            "LONG_WAIT_NS": LONG_WAIT_NS,
            "SHORTEST_GAP_NS": SHORTEST_GAP_NS,
            "LONG_GAP_NS": 10 * SHORTEST_GAP_NS,
            "HANDLER_SAMPLING": 16,
            "NOTABLE_UNACKED": NOTABLE_UNACKED,
            "CONNECTION_IDLE_DRAINS": max(2, FORGET_AFTER_NS // window_ns),
            "TALLY_IDLE_DRAINS": 2,
            "THREAD_IDLE_DRAINS": 1,
            "PATHS": 8,  # RDS_MPATH_WORKERS
            **{f"{name.upper()}_FIRST": first for name, (first, _) in records.HISTOGRAMS.items()},
            **{f"{name.upper()}_BUCKETS": count for name, (_, count) in records.HISTOGRAMS.items()},
            "CONNECTION_BYTES": records.CONNECTION.itemsize,
            "TALLY_BYTES": tallies.TALLY.size,
            "ITEM_BITS": tallies.ITEM_BITS,
            "DROP_REASONS": len(Drop),
            **enum_constants(TALLY=tallies.Kind, DROP=Drop),
        },
    )
