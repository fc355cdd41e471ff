"""The RDS connections that held up the selected threads' sends. No wake-up ends such a sleep."""

from collections import Counter

from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import blame
from stallscope.analysis.why.blame import Blame
from stallscope.analysis.why.causes import Split
from stallscope.analysis.why.queries import SQL

_SENDS = [blame.asleep(call) for call in ("sendmsg", "sendto", "sendmmsg")]


def stuck_sends(scope: Scope, found: Split) -> Counter[Blame]:
    """Their sleep in sends, as far as their process had a sender blocked on a connection."""
    left = sum(found.ns[call] for call in _SENDS)
    if not left:
        return Counter()
    senders = {(row["host"], row["run"], row["pid"]) for row in found.threads if row["pid"]}
    stuck: Counter[Blame] = Counter()
    for row in scope.of_rows().query(SQL.blocked_senders, senders=senders):
        ns = min(left, row["ns"])
        stuck[Blame("rds", f"{row['local']} to {row['peer']} tos {row['tos']} ({row['state']})")] += ns
        left -= ns
    return +stuck
