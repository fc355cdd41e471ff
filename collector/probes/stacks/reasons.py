"""What a thread waited for, judged from the names of its frames. The first rule that fits wins."""

from __future__ import annotations

import re
from collections.abc import Sequence

PREEMPTED = "preempted"

# How the kernel sleeps, which says nothing of why.
_SLEEPING = re.compile(
    r"_*(schedule\w*|preempt_schedule\w*|io_schedule\w*|cond_resched\w*|(do_)?wait_for_co\w+|wait_woken"
    r"|(out_of_line_)?wait_on_bit\w*|bit_wait\w*|\[unknown\])"
)
_RWSEM = r"rwsem_down\w+|_*down_(read|write)\w*|rwbase_\w+"
_MUTEX = r"_*(rt_|ww_)?mutex_\w*lock\w*|rt_mutex_\w+|rtlock_\w+|rt_(spin|read|write)_lock"
_LOCKING = re.compile(rf"{_RWSEM}|{_MUTEX}|_*down(_common|_killable|_interruptible|_timeout)?")

# The rules for a lock name the function that asked for it.
_LOCKS = {
    "inode lock": r"\w+_(write|read)_iter|ext4_dio_write_checks|ext4_(map_blocks|da_get_block_prep|truncate)"
    r"|ext4_map_(query|create)_blocks|\w*fallocate|xfs_ilock\w*|btrfs_inode_lock|\w*inode_lock\w*"
    r"|(do_|vfs_)truncate|do_unlinkat|vfs_(unlink|rmdir|rename|link)|lock_rename|lock_two_\w+|do_rmdir"
    r"|filename_(create|unlinkat|rmdir)|path_openat|open_last_lookups|lookup_slow|walk_component"
    r"|iterate_dir|ch(mod|own)_common|_*start_dirop",
    "mmap lock": r"\w*mmap_(read|write)_lock\w*|do_user_addr_fault|lock_mm_and_find_vma|vm_mmap_pgoff"
    r"|_*vm_munmap|do_mprotect_pkey|(do_)?madvise\w*|dup_mmap|exit_mm|\w*sys_(brk|mremap)"
    r"|_*access_remote_vm",
    "file position lock": r"_*fdget_pos|__f_unlock_pos",
    "network configuration lock": r"rtnl_(net_)?lock\w*|rtnetlink_rcv_msg",
    "cgroup lock": r"cgroup_kn_lock_live|cgroup_lock\w*|cgroup_attach_lock",
}
# Whatever such a stack waits for innermost, this is why.
_CONTEXTS = {
    "memory reclaim": r"try_to_free_(mem_cgroup_)?pages|shrink_(node|lruvec|slab)|reclaim_throttle"
    r"|_*mem_cgroup_handle_over_high|throttle_direct_reclaim|_*alloc_pages_direct_reclaim|mem_cgroup_oom\w*",
    "memory compaction": r"try_to_compact_pages|compact_zone|_*migration_entry_wait\w*",
    "swap": r"do_swap_page|swap_read(page|_folio)|shmem_swapin\w*",
    "dirty page throttling": r"balance_dirty_pages\w*",
    "journal": r"_*jbd2_\w+|kjournald2|wait_transaction_\w+|add_transaction_credits|start_this_handle"
    r"|do_get_write_access|ext4_fc_commit|xlog_\w+|xfs_log_(force\w*|reserve)|btrfs_commit_transaction"
    r"|btrfs_sync_log|wait_current_trans|wait_log_commit",
    "block I/O throttling": r"rq_qos_wait|wbt_wait|ioc_rqos_throttle|blkcg_maybe_throttle\w*",
    "block queue full": r"blk_mq_get_tag",
    "block queue frozen": r"blk_queue_enter|__bio_queue_enter|blk_mq_freeze_queue_wait",
    "network filesystem": r"rpc_wait_bit_killable|__rpc_execute|nfs\d?_\w*wait\w*|p9_client_(zc_)?rpc"
    r"|ceph_mdsc_\w*request|wait_for_response",
    "FUSE": r"request_wait_answer|fuse_(simple_request|get_req)",
}
_WAITS = {
    "filesystem frozen": r"_*sb_start_write|percpu_rwsem_wait;.*(mnt_want_write\w*|vfs_write|a?io_write)",
    "page writeback": r"(folio_wait|wait_on_page)_writeback\w*|wb_wait_for_completion"
    r"|_*inode_wait_for_writeback",
    "page read": r"filemap_(fault|read|get_pages|update_page)|do_read_cache_(folio|page)",
    "page lock": r"_*(folio_lock|lock_page)\w*|folio_wait_bit\w*|wait_on_page_bit\w*",
    "direct I/O drain": r"_*inode_dio_wait\w*",
    "I/O completions": r"\w*sys_io_destroy$|read_events|do_io_getevents|io_cqring_wait\w*"
    r"|\w*sys_io_uring_enter$",
    "block I/O": r"io_schedule\w*|submit_bio_wait|bio_await\w*|blk_(execute_rq|wait_io|io_schedule)"
    r"|wait_for_completion_io\w*|_*(wait_on|lock|sync_dirty)_buffer|_*iomap_dio_rw|dio_await_\w+"
    r"|bit_wait_io|xfs_buf_(iowait|lock)|md_(write_start|flush_request)",
    "RCU grace period": r"_*synchronize_s?rcu\w*|_*wait_rcu_gp|rcu_barrier",
    "workqueue flush": r"_*flush_(delayed_)?work(queue)?|_*cancel_work_\w+|_*lru_add_drain_all",
    "CPU migration": r"stop_one_cpu|stop_two_cpus|affine_move_task|_*set_cpus_allowed_ptr\w*|stop_machine\w*",
    "child process": r"wait_for_vfork_done|kernel_clone$|do_wait|call_usermodehelper_exec",
    "RDS": r"rds_\w+",
    "futex": r"_*futex_\w+",
    "poll": r"ep_poll|do_epoll_wait|do_(sys_)?poll|do_select|poll_schedule_timeout",
    "pipe": r"(anon_|fifo_)?pipe_(read|write|wait\w*)",
    "socket": r"sk_(stream_)?wait_\w+|sock_alloc_send_pskb|_*skb_wait_for_more_packets|inet_csk_accept"
    r"|unix_(stream|dgram|wait)_\w+|inet_wait_for_connect|_*lock_sock\w*",
    "file lock": r"\w*locks_lock_\w+_wait|fcntl_setlk|do_lock_file_wait",
    "terminal": r"n_tty_(read|write)",
    "timer": r"do_nanosleep|hrtimer_nanosleep|msleep\w*|usleep_range\w*",
    "signal": r"do_sigtimedwait|sigsuspend|\w*sys_pause",
    "stopped": r"do_signal_stop|ptrace_stop|do_freezer_trap|__refrigerator",
    "idle kernel thread": r"(kthread|worker_thread|rescuer_thread|smpboot_thread_fn|kthreadd"
    r"|kthread_worker_fn|rcu_gp_\w+|kswapd\w*|kcompactd|irq_thread|io_wq_worker|io_sq_thread)$",
}


def _compiled(rules: dict[str, str]) -> list[tuple[str, re.Pattern[str]]]:
    """A rule matches whole frames anywhere in the stack; one that ends in `$`, only the innermost."""
    return [
        (reason, re.compile(rf"(?:^|;)(?:{pattern})(?:;|$)", re.ASCII)) for reason, pattern in rules.items()
    ]


_LOCK_RULES, _CONTEXT_RULES, _WAIT_RULES = _compiled(_LOCKS), _compiled(_CONTEXTS), _compiled(_WAITS)


def wait_reason(frames: Sequence[str]) -> str:
    """`frames` are innermost first. A stack that no rule knows is named after its function."""
    callers = [frame for frame in frames if not (_SLEEPING.fullmatch(frame) or _LOCKING.fullmatch(frame))]
    caller = callers[0] if callers else "[unknown]"
    whole = ";".join(frames)
    if reason := _first(_CONTEXT_RULES, whole):
        return reason
    if any(map(_LOCKING.fullmatch, frames)):
        return _first(_LOCK_RULES, caller) or f"lock in {caller}"
    return _first(_WAIT_RULES, f"{whole};", caller) or f"in {caller}"


def _first(rules: list[tuple[str, re.Pattern[str]]], *texts: str) -> str:
    return next((reason for reason, rule in rules if any(map(rule.search, texts))), "")
