"""The RDS connections that held up the selected threads' sends. No wake-up ends such a sleep."""

from __future__ import annotations

from collections import Counter

from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import blame
from stallscope.analysis.why.blame import Blame
from stallscope.analysis.why.causes import Split

_SENDS = [blame.asleep(call) for call in ("sendmsg", "sendto", "sendmmsg")]


def stuck_sends(scope: Scope, found: Split) -> Counter[Blame]:
    """Their sleep in sends, as far as their process had a sender blocked on a connection."""
    left = sum(found.ns[call] for call in _SENDS)
    if not left:
        return Counter()
    rows = scope.query(
        f"""SELECT local, peer, tos, sum(window_ns * blocked_senders) AS ns,
                multiIf(connected = 0, 'down', congested_senders > 0, 'congested', 'not draining') AS trouble
            FROM rds_windows
            WHERE {scope.windows} AND blocked_senders > 0 AND arrayExists(
                pid -> (host, run, pid) IN {{senders:Array(Tuple(String, UInt64, UInt32))}}, `senders.pid`)
            GROUP BY local, peer, tos, trouble ORDER BY ns DESC""",
        senders={(row["host"], row["run"], row["pid"]) for row in found.threads if row["pid"]},
    )
    stuck: Counter[Blame] = Counter()
    for row in rows:
        ns = min(left, row["ns"])
        stuck[Blame("rds", f"{row['local']} to {row['peer']} tos {row['tos']} ({row['trouble']})")] += ns
        left -= ns
    return +stuck
