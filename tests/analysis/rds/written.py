"""Written-out RDS windows. By default a healthy IB lane that sends 100 messages a second."""

from tests.analysis.synthetic import MS, Run, histogram, probe

ACTIVE = [probe("sched"), probe("irq"), probe("rds")]
_CALM = (
    "send_errors",
    "queued",
    "stuck_ns",
    "reconnects",
    "retransmits",
    "blocked_senders",
    "congested_senders",
)


def lane(local, peer, tos=0, sent=1000, delay_ns=MS, **columns):
    row = {"local": local, "peer": peer, "tos": tos, "transport": "ib", "connected": 1, "unacked": 5}
    row |= {"send_msg": sent, "send_xmit": sent + 7, "ib_xmit": sent, "send_cqe": sent + 3}
    row |= {
        "bytes": 100 * sent,
        "send_ns": 0,
        "cqe_timed": min(sent, 10),
        "cqe_wait_ns": min(sent, 10) * delay_ns,
    }
    return row | dict.fromkeys(_CALM, 0) | columns


def tcp(local, peer, **columns):
    return lane(local, peer, transport="tcp", ib_xmit=0, send_cqe=0, cqe_timed=0, cqe_wait_ns=0, **columns)


def printed(local, peer, *counts):
    """What a saved printout of the classic script has."""
    stages = dict(zip(("send_msg", "send_xmit", "ib_xmit", "send_cqe"), counts, strict=True))
    return {"local": local, "peer": peer, "tos": 0, **stages}


def failing(name, count):
    return {"send_errors": count, "errors": [{"name": name, "count": count}]}


def host(name, *windows, **options):
    """Each window is one lane, a list of them, or None for a time when the collector was not running."""
    run = Run(name, probes=ACTIVE, **options)
    for number, lanes in enumerate(windows):
        if lanes is not None:
            run.window(number, rds_windows=lanes if isinstance(lanes, list) else [lanes])
    return run


def gappy(*lengths):
    """The longest begins 1.5 s into its window."""
    longest = {"longest_gap_ns": max(lengths, default=0), "longest_gap_offset_ns": 1500 * MS}
    return {"gap_ns": sum(lengths), "gaps": histogram(*lengths) if lengths else [], **longest}
