"""The user_stacks probe. It has no rows of its own: its frames go into those of `waits` and `stacks`."""

from __future__ import annotations

import _ctypes
import ctypes
from collections.abc import Sequence
from functools import cache

from stallscope.collector.core.events import enum_constants
from stallscope.collector.live import topology
from stallscope.collector.live.user_stacks import JOINED_ID_MARK, KEPT_AFTER_NS, KEPT_JOINED_IDS
from stallscope.collector.privileged import confinement
from stallscope.collector.privileged.inspection import records
from stallscope.collector.privileged.spec import Loaded, ProbeSpec, Program
from stallscope.collector.probes import Probe, Session, symbols
from stallscope.collector.row_builder import VECTORS, RowBuilder
from stallscope.collector.settings import Settings
from stallscope.schemas.stack_rules import Rules
from stallscope.schemas.tables.health import ProbeState

_RING_BYTES, _RING_BYTES_AT_SWITCHES = 512 << 10, 4 << 20
_FIELDS = {
    "HAS_COPY_FROM_TASK": ["enum:BPF_FUNC_copy_from_user_task"],
    "REGS_PC": ["pt_regs.ip", "pt_regs.pc"],
    "REGS_SP": ["pt_regs.sp"],
    "TASK_EXECS": ["task_struct.self_exec_id"],
    "TASK_THREAD_POINTER": ["task_struct.thread.fsbase", "task_struct.thread.uw.tp_value"],
    "MEMORY_FIRST_STACK": ["mm_struct.start_stack"],
    "MEMORY_CODE_PAGES": ["mm_struct.exec_vm"],
}
_LOOK = Program(function="look_at_threads", kind="iterator", target="task", shares_target=True, sleeps=True)


@cache
def _has_libdw() -> bool:
    """It is let go again, since only the unwinder needs it."""
    try:
        library = ctypes.CDLL("libdw.so.1")
    except OSError:
        return False
    is_recent = hasattr(library, "dwfl_frame_reg")
    _ctypes.dlclose(library._handle)
    return is_recent


class UserStacksProbe(Probe):
    name = "user_stacks"
    purpose = "the functions in which programs waited, and held others up"
    requires = ("sched", "irq", "waits")

    def spec(self, settings: Settings) -> ProbeSpec:
        if settings.inspect == "off" or not _has_libdw():
            return self.make_spec([])
        at_switches = Rules.parse(settings.stacks).user
        ring_bytes = _RING_BYTES_AT_SWITCHES if at_switches else _RING_BYTES
        threads = 4096 + 256 * len(topology.cpus("present"))
        # Together they are shorter than a stall, so each meets a look that finds it old enough.
        period_ns, youngest_ns = settings.stall_ns * 4 // 5, settings.stall_ns * 3 // 20
        return self.make_spec(
            ["copies.h", "looks.bpf.c"],
            programs=[_LOOK],
            symbols=symbols(_FIELDS),
            maps=["copies", "allowance", "inspected", *["joined_ids"] * at_switches],
            defines={
                **enum_constants(COPY=records.Kind, PERMISSION=records.Permission, SIGN=records.Sign),
                **({"STACKS_WITH_USER": 1} if at_switches else {}),
                "COPIES_USER_STACKS": 1,
                "COPY_OVERHEAD": records.RED_ZONE + records.OVERHEAD_BYTES,
                "COPY_RING_BYTES": ring_bytes,
                "INSPECT_ALL": int(settings.inspect == "all"),
                "JOINED_ID_MARK": JOINED_ID_MARK,
                "KEPT_JOINED_IDS": KEPT_JOINED_IDS,
                "SWITCH_PAGES": records.SWITCH_PAGES,
                "MOST_IMAGES": threads // 2,
                "MOST_LOOKED": threads,
                "MOST_STACK_PAGES": records.MOST_PAGES,
                "REGISTER_WORDS": records.REGISTER_WORDS,
                "TIMER_VECTOR": VECTORS.index("local_timer"),
                "YOUNGEST_NS": youngest_ns,
            },
            options={
                "inspect": settings.inspect,
                "period_ns": str(period_ns),
                "ring_bytes": str(ring_bytes),
                "kept_ns": str(settings.window_ns + KEPT_AFTER_NS),
            },
        )

    def start(self, session: Session) -> Sequence[RowBuilder]:
        session.user_stacks.connect(session.keeper)
        return ()

    def state(self, settings: Settings, loaded: Loaded) -> tuple[ProbeState, str]:
        if settings.inspect == "off":
            return ProbeState.OFF, "--inspect is off"
        if not _has_libdw():
            return (
                ProbeState.UNAVAILABLE,
                "There is no libdw 0.188 or later. Install libdw1, or elfutils-libs",
            )
        state, reason = super().state(settings, loaded)
        if "copy_from_user_task" in reason:
            reason = "The kernel cannot read a sleeping thread's stack. Use Linux 5.18 or later"
        return state, reason

    def limits(self, settings: Settings, skipped: list[str]) -> str:
        limits, held = [f"--inspect {settings.inspect}"], confinement.held()
        if not held >> confinement.SYS_PTRACE & 1:
            limits.append("without CAP_SYS_PTRACE, few processes have frames")
        elif not held >> confinement.CHECKPOINT_RESTORE & 1:
            limits.append("without CAP_CHECKPOINT_RESTORE, deleted binaries have no frames")
        return "; ".join(limits)


PROBE = UserStacksProbe()
