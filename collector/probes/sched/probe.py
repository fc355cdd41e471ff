"""The scheduler probe. It brings the rings too, which the probes that require it share."""

from __future__ import annotations

from collections.abc import Sequence

from stallscope.collector.core import events
from stallscope.collector.live import cgroups
from stallscope.collector.live.host import sees_every_thread
from stallscope.collector.live.rings import Layout
from stallscope.collector.privileged.spec import ProbeSpec, Program
from stallscope.collector.probes import Probe, Session, symbols
from stallscope.collector.probes.sched.containers import ContainerNames
from stallscope.collector.probes.sched.cpus import CpuSummary
from stallscope.collector.probes.sched.detail import SchedDetail
from stallscope.collector.probes.sched.lives import Lives
from stallscope.collector.probes.sched.threads import ThreadSummary
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.collector.settings import Settings

WATCHED_QUEUES = 16  # throttled cgroups' run queues that one CPU can follow at once

_TRACEPOINTS = {
    "sched_switch": "on_switch",
    "sched_wakeup": "on_wakeup",
    "sched_wakeup_new": "on_wakeup_new",
    "sched_migrate_task": "on_migrate",
    "task_newtask": "on_fork",
    "task_rename": "on_rename",
    "cgroup_attach_task": "on_cgroup_attach",
    "cgroup_mkdir": "on_cgroup_mkdir",
}
# Either names the waker when another CPU finishes the wake-up. The first, from Linux 6.5, fires only then.
_WAKERS = [
    Program(function="on_call_queued", kind="tracepoint", target="csd_queue_cpu", optional=True),
    Program(function="on_waking", kind="tracepoint", target="sched_waking", unless="csd_queue_cpu"),
]
_FIELDS = {
    "TASK_TID": ["task_struct.pid"],
    "TASK_PID": ["task_struct.tgid"],
    "TASK_STATE": ["task_struct.__state", "task_struct.state"],
    "TASK_EXIT_STATE": ["task_struct.exit_state"],
    "TASK_CPU": ["task_struct.thread_info.cpu", "task_struct.cpu"],
    "TASK_ON_CPU": ["task_struct.on_cpu"],
    "TASK_ON_RQ": ["task_struct.on_rq"],
    "TASK_VOLUNTARY_SWITCHES": ["task_struct.nvcsw"],
    "TASK_INVOLUNTARY_SWITCHES": ["task_struct.nivcsw"],
    "TASK_PRIO": ["task_struct.prio"],
    "TASK_FLAGS": ["task_struct.flags"],
    "TASK_COMM": ["task_struct.comm"],
    "TASK_START": ["task_struct.start_time"],
    "TASK_LEADER": ["task_struct.group_leader"],
    "TASK_PARENT": ["task_struct.real_parent"],
    "TASK_CGROUPS": ["task_struct.cgroups"],
    "TASK_WAKE_CALL": ["task_struct.wake_entry"],
    "CALL_FLAGS": ["__call_single_data.node.u_flags"],
    "SET_UNIFIED": ["css_set.dfl_cgrp"],
    "SET_CONTROLLERS": ["css_set.subsys"],
    "CONTROLLER_CGROUP": ["cgroup_subsys_state.cgroup"],
    "CGROUP_NODE": ["cgroup.kn"],
    "CGROUP_ROOT": ["cgroup.root"],
    "ROOT_HIERARCHY": ["cgroup_root.hierarchy_id"],
    "NODE_ID": ["kernfs_node.id"],
    "ITERATOR_OUTPUT": ["bpf_iter_meta.seq"],
    "REGS_SYSCALL": ["pt_regs.orig_ax", "pt_regs.syscallno"],
    "REGS_MODE": ["pt_regs.cs", "pt_regs.pstate"],
}
_OPTIONAL_FIELDS = {
    "HAS_TASK_PT_REGS": ["enum:BPF_FUNC_task_pt_regs"],
    "TASK_DELAYED": ["task_struct.se.sched_delayed"],
    "TASK_BLOCKED": ["task_struct.is_blocked"],
    "TASK_QUEUE": ["task_struct.se.cfs_rq"],
    "QUEUE_THROTTLED": ["cfs_rq.throttle_count"],
    "QUEUE_GROUP": ["cfs_rq.tg"],
    "GROUP_ID": ["task_group.css.id"],
}


def row_builders(context: Context) -> list[RowBuilder]:
    return [
        ThreadSummary(context),
        CpuSummary(context),
        Lives(context),
        ContainerNames(context),
        SchedDetail(context),
    ]


class SchedProbe(Probe):
    name = "sched"
    purpose = "context switches, wake-ups, migrations and quotas"

    def spec(self, settings: Settings) -> ProbeSpec:
        fields, hierarchies = dict(_FIELDS), cgroups.Hierarchies.read()
        if hierarchies.cpu:
            fields["CPU_CONTROLLER"] = ["enum:cpu_cgrp_id"]
        if hierarchies.naming and hierarchies.naming.id:
            fields["NAMING_CONTROLLER"] = ["enum:pids_cgrp_id"]
        return self.make_spec(
            ["../ring.h", "../task.h", "throttle.h", "sched.bpf.c"],
            programs=[
                *_WAKERS,
                *(
                    Program(function=f, kind="tracepoint", target=target)
                    for target, f in _TRACEPOINTS.items()
                ),
                *(
                    Program(function=f, kind="iterator", target="task", shares_target=True)
                    for f in ("census", "check")
                ),
            ],
            symbols=symbols(fields) + symbols(_OPTIONAL_FIELDS, optional=True),
            maps=["rings", "cpus", "doorbell", "cgroup_names"],
            defines={
                **events.c_constants(),
                **Layout.for_host(settings.ring_bytes).c_constants(),
                "WATCHED_QUEUES": WATCHED_QUEUES,
                "CGROUP_PATH_BYTES": cgroups.PATH_BYTES,
            },
        )

    def start(self, session: Session) -> Sequence[RowBuilder]:
        return row_builders(session.context)

    def limits(self, settings: Settings, skipped: list[str]) -> str:
        limits = []
        if "HAS_TASK_PT_REGS" in skipped:
            limits.append("this kernel does not say which system call a thread sleeps in")
        if not sees_every_thread():
            limits.append(
                "in a pid namespace, older threads outside it have no names, and the long runs, waits and "
                "blocks of all outside it are unknown: use the host's"
            )
        return "; ".join(limits)


PROBE = SchedProbe()
