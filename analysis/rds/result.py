"""docs/rds.md defines every field."""

import enum
from dataclasses import KW_ONLY, dataclass, field
from datetime import tzinfo
from typing import NotRequired, TypedDict

from stallscope.analysis.shared.result import Bucket, Range, Result


class By(enum.StrEnum):
    CONNECTION = "connection"
    HOST = "host"
    PEER = "peer"
    TOS = "tos"


class RdsRange(Range):
    rds_hosts: int


@dataclass(frozen=True, kw_only=True)
class RdsResult(Result):
    range: RdsRange = field()


class _Counters(TypedDict):
    host: str | None
    local: str | None
    peer: str | None
    tos: int | None
    transport: str | None
    peer_host: str | None
    send_msg: int | None
    send_xmit: int | None
    ib_xmit: int | None
    send_cqe: int | None
    send_errors: int | None
    bytes: int | None
    reconnects: int | None
    retransmits: int | None
    max_queued: int | None
    max_unacked: int | None
    completion_ns: int | None
    send_msg_per_s: float | None
    send_xmit_per_s: float | None
    ib_xmit_per_s: float | None
    send_cqe_per_s: float | None
    bytes_per_s: float | None


class _BothEnds(TypedDict):
    """These come last in a row, so that the older columns of a CSV keep their places."""

    blocked_ns: int | None
    arrived_msg: int | None
    arrived_bytes: int | None
    recv_msg: int | None
    recv_bytes: int | None
    recv_msg_per_s: float | None
    recv_bytes_per_s: float | None
    unread_ns: int | None
    longest_unread_ns: int | None
    rdma_reads: int | None
    rdma_writes: int | None
    rdma_bytes: int | None
    rdma_read_bytes: int | None
    rdma_write_bytes: int | None
    rdma_bytes_per_s: float | None
    rdma_failures: int | None
    rdma_p50_ns: int | None
    rdma_p99_ns: int | None
    drops: int | None
    drop_reasons: dict[str, int] | None
    gaps: int | None
    gap_ns: int | None
    longest_gap_ns: int | None
    longest_gap_at: str | None


class _Sent(_Counters):
    errors: dict[str, int] | None
    send_p50_ns: int | None
    send_p99_ns: int | None
    trend: list[float | None]
    reverse_send_msg: NotRequired[int | None]
    reverse_bytes: NotRequired[int | None]


class Traffic(_Sent, _BothEnds):
    peer_arrived_msg: NotRequired[int | None]
    peer_recv_msg: NotRequired[int | None]
    peer_recv_bytes: NotRequired[int | None]
    peer_unread_ns: NotRequired[int | None]
    peer_longest_unread_ns: NotRequired[int | None]


class Sender(TypedDict):
    host: str
    pid: int | None
    comm: str | None
    send_msg: int
    bytes: int


class Receiver(TypedDict):
    host: str
    pid: int | None
    comm: str | None
    recv_msg: int
    recv_bytes: int


class Handler(TypedDict):
    host: str
    local: str
    peer: str
    tos: int
    transport: str | None
    side: str
    cpu: int
    irq: int | None
    name: str | None
    tids: list[int]
    share: float


@dataclass(frozen=True)
class Connections(RdsResult):
    connections: list[Traffic]
    senders: list[Sender]
    send_times: list[Bucket]
    receivers: list[Receiver]
    rdma_times: list[Bucket]
    gaps: list[Bucket]
    handlers: list[Handler]
    _: KW_ONLY
    by: By
    filtered: bool


class _Timed(TypedDict):
    time: str


class Step(_Timed, _Counters, _BothEnds):
    pass


@dataclass(frozen=True)
class Series(RdsResult):
    series: list[Step]
    _: KW_ONLY
    by: By


class Cell(TypedDict):
    host: str
    peer: str
    send_msg: int | None
    bytes: int | None
    send_errors: int | None
    send_msg_per_s: float | None
    recv_msg: int | None
    recv_bytes: int | None
    recv_msg_per_s: float | None
    rdma_reads: int | None
    rdma_writes: int | None
    rdma_bytes: int | None
    rdma_bytes_per_s: float | None
    rdma_p99_ns: int | None
    drops: int | None
    longest_gap_ns: int | None


@dataclass(frozen=True)
class Matrix(RdsResult):
    matrix: list[Cell]
    _: KW_ONLY
    addresses: dict[tuple[str, str], list[str]]  # by host and peer


class FindingRow(TypedDict):
    finding: int
    kind: str
    hosts: list[str]
    peers: list[str]
    start: str
    end: str
    duration_ns: int
    ongoing: bool
    summary: str
    held_up: str | None
    name: str | None
    relation: str | None
    culprit_host: str | None
    culprit_pid: int | None
    culprit_tid: int | None
    cpu: int | None


class Evidence(TypedDict):
    finding: int
    host: str
    local: str
    peer: str
    tos: int
    transport: str | None
    kind: str
    start: str
    end: str
    duration_ns: int
    summary: str


class Scheduling(TypedDict):
    finding: int
    host: str
    role: str
    wait_ns: int | None
    irq_ns: int | None
    longest_wait_ns: int | None
    lost_share: float | None
    top_thief: str | None
    summary: str


@dataclass(frozen=True)
class Stalls(RdsResult):
    findings: list[FindingRow]
    evidence: list[Evidence]
    scheduler: list[Scheduling]


Counts = dict[tuple[str, str, int, str], int]  # by local, peer, TOS and stage


@dataclass(frozen=True)
class Block:
    end: int
    whole: bool  # False if the data stops before the block's time is up
    counts: Counts  # as in the script's, a row that has once been counted stays in every later block


@dataclass(frozen=True, kw_only=True)
class Blocks(Result):
    start: int | None  # None if these follow earlier blocks
    blocks: list[Block]  # none for time that was not watched
    zone: tzinfo
