"""docs/workqueues.md defines every field."""

from dataclasses import dataclass
from typing import TypedDict

from stallscope.analysis.shared.result import RangeResult


class Function(TypedDict):
    host: str
    workqueue: str
    function: str
    count: int
    wait_ns: int | None
    p50_wait_ns: int | None
    p99_wait_ns: int | None
    max_wait_ns: int | None
    run_ns: int | None
    p50_run_ns: int | None
    p99_run_ns: int | None
    max_run_ns: int | None
    on_cpu_ns: int | None
    blocked_ns: int | None
    preempted_ns: int | None
    queued: int
    held: int | None
    cancelled: int
    rescued: int


class Pool(TypedDict):
    host: str
    time: str
    window_ns: int
    pool: str
    started: int
    max_backlog: int
    max_held: int | None
    max_busy: int
    max_workers: int | None
    min_idle: int | None
    created: int
    exited: int
    pid: int | None  # null for the kernel's
    comm: str | None
    threads: int | None
    ended: int
    busy_share: float | None
    blocked_share: float | None
    saturated_ns: int | None
    wakeups: int | None
    avg_wakeup_ns: int | None
    max_wakeup_ns: int | None


class PoolSize(TypedDict):
    host: str
    pid: int
    pool: str
    time: str
    window_ns: int
    threads: int
    started: int
    ended: int
    running: float
    blocked: float
    parked: float


class SaturationRow(TypedDict):
    host: str
    pid: int
    pool: str
    time: str
    duration_ns: int
    ongoing: bool
    threads: int
    doing: str | None
    syscall: str | None
    resource: str | None
    holder: str | None
    holder_pid: int | None
    user_frames: list[str] | None
    meanwhile: str


@dataclass(frozen=True)
class Totals(RangeResult):
    workqueues: list[Function]
    pools: list[Pool]
    sizes: list[PoolSize]
    saturations: list[SaturationRow]


class Stall(TypedDict):
    host: str
    time: str  # when the item was queued, or else started
    workqueue: str
    function: str
    pool: str
    state: str
    wait_ns: int | None
    held_ns: int | None
    run_ns: int | None
    on_cpu_ns: int | None
    blocked_ns: int | None
    preempted_ns: int | None
    worker: str | None
    tid: int | None
    thief: str | None  # what kept its worker from a CPU, if something did
    thief_pid: int | None
    meanwhile: str


@dataclass(frozen=True)
class Stalls(RangeResult):
    stalls: list[Stall]


class Event(TypedDict):
    host: str
    time: str
    offset_ns: int
    phase: str
    comm: str | None
    tid: int | None
    event: str
    workqueue: str | None
    function: str | None
    pool: str | None
    workers: int | None
    idle: int | None
    backlog: int | None
    text: str


@dataclass(frozen=True)
class Events(RangeResult):
    events: list[Event]
