"""The waits probe. It brings the ring of facts too, which the requests probe shares."""

from __future__ import annotations

import os
from collections.abc import Sequence

from stallscope.collector.core.events import enum_constants
from stallscope.collector.live import topology
from stallscope.collector.privileged.operations.waits import MOST_WANTED
from stallscope.collector.privileged.spec import ProbeSpec, Program
from stallscope.collector.probes import Probe, Session, symbols
from stallscope.collector.probes.waits import ring
from stallscope.collector.probes.waits.builder import WaitRows
from stallscope.collector.probes.waits.lookups import NAME_BYTES
from stallscope.collector.row_builder import RowBuilder
from stallscope.collector.settings import Settings
from stallscope.collector.stalls import facts
from stallscope.collector.stalls.facts import Kind
from stallscope.schemas.syscalls import syscall_names

_CALLS = """futex flock fcntl connect select pselect6 poll ppoll epoll_wait epoll_pwait epoll_pwait2
    write writev sendto sendmsg sendmmsg sendfile vmsplice read readv recvfrom recvmsg recvmmsg
    pread64 pwrite64 preadv pwritev preadv2 pwritev2 fsync fdatasync clock_nanosleep"""
_NO_CALL = 0xFFF0
_FIELDS = {
    "HAS_TASK_PT_REGS": ["enum:BPF_FUNC_task_pt_regs"],
    "REGS_ARGUMENT_0": ["pt_regs.di", "pt_regs.orig_x0"],
    "TASK_LAST_QUEUED": ["task_struct.sched_info.last_queued"],
    "TASK_LAST_ARRIVAL": ["task_struct.sched_info.last_arrival"],
    "TASK_FILES": ["task_struct.files"],
    "TASK_TRACER": ["task_struct.parent"],
    "TASK_MEMORY": ["task_struct.mm"],
    "TASK_PENDING": ["task_struct.pending.signal"],
    "TASK_SIGNALS": ["task_struct.signal"],
    "TASK_BLOCKED_SIGNALS": ["task_struct.blocked"],
    "SIGNALS_PENDING": ["signal_struct.shared_pending.signal"],
    "MEMORY_LOCK": ["mm_struct.mmap_lock"],
    "FILES_TABLE": ["files_struct.fdt"],
    "TABLE_SIZE": ["fdtable.max_fds"],
    "TABLE_FILES": ["fdtable.fd"],
    "FILE_INODE": ["file.f_inode"],
    "FILE_MODE": ["file.f_mode"],
    "FILE_PRIVATE": ["file.private_data"],
    "FILE_DENTRY": ["file.f_path.dentry"],
    "FILE_MOUNT": ["file.f_path.mnt"],
    "MOUNT_PUBLIC": ["mount.mnt"],
    "MOUNT_ROOT": ["mount.mnt.mnt_root"],
    "MOUNT_PARENT": ["mount.mnt_parent"],
    "MOUNT_POINT": ["mount.mnt_mountpoint"],
    "DENTRY_NAME": ["dentry.d_name.name"],
    "DENTRY_PARENT": ["dentry.d_parent"],
    "INODE_NUMBER": ["inode.i_ino"],
    "INODE_MODE": ["inode.i_mode"],
    "INODE_FILESYSTEM": ["inode.i_sb"],
    "FILESYSTEM_MAGIC": ["super_block.s_magic"],
    "INODE_LOCKS": ["inode.i_flctx"],
    "LOCKS_FLOCK": ["file_lock_context.flc_flock"],
    "LOCKS_POSIX": ["file_lock_context.flc_posix"],
    **{
        f"LOCK_{macro}": [f"file_lock.c.flc_{member}", f"file_lock.fl_{member}"]
        for macro, member in {
            "LINK": "list",
            "OWNER": "owner",
            "PID": "pid",
            "FILE": "file",
            "TYPE": "type",
        }.items()
    },
    "LOCK_FIRST": ["file_lock.fl_start"],
    "LOCK_LAST": ["file_lock.fl_end"],
    "EPOLL_ROOT": ["eventpoll.rbr.rb_root.rb_node"],
    "NODE_LEFT": ["epitem.rbn.rb_left"],
    "NODE_RIGHT": ["epitem.rbn.rb_right"],
    "POLLED_FILE": ["epitem.ffd.file"],
    "PIPE_READERS": ["pipe_inode_info.rd_wait.head"],
    "WAITER_LINK": ["wait_queue_entry.entry"],
    "WAITER_PRIVATE": ["wait_queue_entry.private"],
    "POLL_TASK": ["poll_wqueues.polling_task"],
    "TASK_STACK": ["task_struct.stack"],
    "SOCKET_TYPE": ["sock.sk_type"],
    "SOCKET_SOCK": ["socket.sk"],
    "SOCKET_FAMILY": ["sock_common.skc_family"],
    "SOCKET_STATE": ["sock_common.skc_state"],
    "SOCKET_ADDRESS": ["sock_common.skc_rcv_saddr"],
    "SOCKET_PEER_ADDRESS": ["sock_common.skc_daddr"],
    "SOCKET_PORT": ["inet_sock.inet_sport"],
    "SOCKET_PEER_PORT": ["sock_common.skc_dport"],
}
_OPTIONAL_FIELDS = {
    "HAS_COPY_FROM_TASK": ["enum:BPF_FUNC_copy_from_user_task"],
    "TASK_WORKER": ["task_struct.pf_io_worker", "task_struct.worker_private"],
    "IO_WORKER_WORK": ["io_worker.cur_work"],
    "TASK_FROZEN_BIT": ["bit:task_struct.frozen"],
    "REGS_ARGUMENT_1": ["pt_regs.si"],
    "REGS_ARGUMENT_2": ["pt_regs.dx"],
    "REGS_ARGUMENT_3": ["pt_regs.r10"],
    "REGS_ALL": ["pt_regs.regs"],
    "SOCKET_ADDRESS6": ["sock_common.skc_v6_rcv_saddr"],
    "SOCKET_PEER_ADDRESS6": ["sock_common.skc_v6_daddr"],
    "UNIX_PEER": ["unix_sock.peer"],
    "UNIX_ADDRESS": ["unix_sock.addr"],
    "UNIX_ADDRESS_BYTES": ["unix_address.len"],
    "UNIX_ADDRESS_NAME": ["unix_address.name"],
}
_RECLAIMS = {
    "mm_vmscan_direct_reclaim": Kind.RECLAIM,
    "mm_vmscan_memcg_reclaim": Kind.LIMIT_RECLAIM,
    "mm_compaction": Kind.COMPACTION,
}
_PROGRAMS = [
    Program(function="on_lock_request", kind="tracepoint", target="posix_lock_inode", constant=0),
    Program(function="on_lock_request", kind="tracepoint", target="flock_lock_inode", constant=1),
    Program(function="on_signal", kind="tracepoint", target="signal_generate"),
    Program(function="on_freeze", kind="tracepoint", target="cgroup_freeze", optional=True),
    *(
        Program(
            function=f"on_reclaim_{edge}",
            kind="tracepoint",
            target=f"{name}_{edge}",
            optional=True,
            constant=kind,
        )
        for name, kind in _RECLAIMS.items()
        for edge in ("end", "begin")
    ),
    Program(function="list_sleepers", kind="iterator", target="task", shares_target=True),
    Program(function="list_owners", kind="iterator", target="task_file"),
]
_READS_MEMORY = Program(
    function="list_mutex_owners",
    kind="iterator",
    target="task",
    shares_target=True,
    sleeps=True,
    needs="BPF_FUNC_copy_from_user_task",
)


class WaitsProbe(Probe):
    name = "waits"
    purpose = "what long sleeps wait on, and who holds that"
    requires = ("sched",)

    def spec(self, settings: Settings) -> ProbeSpec:
        numbers = {name: number for number, name in syscall_names(os.uname().machine).items()}
        cpus = len(topology.cpus("present"))
        return self.make_spec(
            ["facts.h", "sleeps.h", "waits.bpf.c"],
            programs=[*_PROGRAMS, *([] if settings.inspect == "off" else [_READS_MEMORY])],
            symbols=symbols(_FIELDS) + symbols(_OPTIONAL_FIELDS, optional=True),
            maps=["facts", "fact_names", "fact_counts", "refusals", "wanted"],
            defines={
                **{f"CALL_{name}": numbers.get(name, _NO_CALL) for name in _CALLS.split()},
                **enum_constants(FACT=Kind, MARK=facts.Mark, LOST=ring.Lost),
                "FACT_BYTES": facts.FACT.itemsize,
                "FACT_RING_BYTES": ring.size_for(cpus),
                "SPARE_FACTS": ring.size_for(cpus) // (2 * cpus * facts.FACT.itemsize),  # a second
                "NAME_BYTES": NAME_BYTES,
                "MOST_WANTED": MOST_WANTED,
                "LISTENER_KEY": facts.LISTENER_KEY,
                "DATAGRAM_KEY": facts.DATAGRAM_KEY,
                "AWAITING_KEY": facts.AWAITING_KEY,
                "REPORTED_NS": min(settings.stall_ns // 2, 50 * 10**6),
                "DESCRIBED_NS": 8 * 10**6,
                "RETRY_WITHIN_NS": facts.RETRY_WITHIN_NS,
                "SETLKW": 7,
                "OFD_SETLKW": 38,
            },
            options={"inspect": settings.inspect},
        )

    def start(self, session: Session) -> Sequence[RowBuilder]:
        return [WaitRows(session)]

    def limits(self, settings: Settings, skipped: list[str]) -> str:
        limits = [f"stalls from {settings.stall_ns // 10**6} ms"]
        if settings.inspect == "off" or "HAS_COPY_FROM_TASK" in skipped:
            limits.append("a mutex's owner is known only once it lets go")
        return "; ".join(limits)


PROBE = WaitsProbe()
