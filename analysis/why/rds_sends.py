"""The RDS connections that held up threads' sends, and what held those up in turn."""

from collections import Counter
from dataclasses import replace

from stallscope.analysis.shared.addresses import Owners
from stallscope.analysis.shared.queries import flag
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import blame, rds_causes
from stallscope.analysis.why.blame import Blame
from stallscope.analysis.why.causes import Split
from stallscope.analysis.why.queries import SQL
from stallscope.analysis.why.rds_causes import HeldLanes
from stallscope.common import times
from stallscope.schemas.waits import LONG_STALL, Resource

_SENDS = [blame.asleep(call) for call in ("sendmsg", "sendto", "sendmmsg", "write", "writev")]
_MOST_FOLLOWED = 3  # connections
REACH = 3 * times.HOUR  # it takes windows' rows, which are slow to read for days


def stuck_sends(scope: Scope, found: Split) -> Counter[Blame]:
    """Their sleep in sends, as far as their process had a sender blocked on a connection."""
    left = sum(found.ns[call] for call in _SENDS)
    rows = scope.of_rows().query(SQL.blocked_senders, senders=_processes(found)) if left else []
    if not rows:
        return Counter()
    stuck, owners = Counter[Blame](), Owners(scope.of_rows())
    for place, row in enumerate(rows):
        ns = min(left, row["ns"])
        cause = Blame("rds", f"{row['local']} to {row['peer']} tos {row['tos']} ({row['state']})")
        stuck[_followed(scope, owners, row, cause) if ns and place < _MOST_FOLLOWED else cause] += ns
        left -= ns
    return +stuck


def _processes(found: Split) -> set[tuple[str, int, int]]:
    return {(row["host"], row["run"], row["pid"]) for row in found.threads if row["pid"]}


def _followed(scope: Scope, owners: Owners, row: Row, connection: Blame) -> Blame:
    peer_host = owners.of(row["peer"], row["host"])
    lanes, start, end = [(row["local"], row["peer"], row["tos"])], row["first"], row["last"]
    held = HeldLanes(row["host"], peer_host, lanes, start, end, min(row["ns"], end - start))
    explain = rds_causes.of_congestion if row["state"] == "congested" else rds_causes.of_completions
    if not (holdup := explain(scope, held)):
        return connection
    # It is the reader's own, if anyone's, and never the sender's.
    there = replace(holdup.cause, own=False, via=holdup.cause.relation)
    return replace(there, resource_kind=Resource.SOCKET, resource=connection.name, because=holdup.text)


def episodes(scope: Scope, count: int, found: Split | None) -> list[Row]:
    """As `worst_episodes` gives them, which counts no sleep as lost. Without `found`, the fleet's lately."""
    if found and sum(found.ns[call] for call in _SENDS) < LONG_STALL:
        return []
    rows = scope.of_rows().query(
        SQL.rds_episodes,
        from_time=times.sql_time(0 if found else max(0, scope.end - REACH)),
        anyone=flag(not found),
        senders=_processes(found) if found else [],
        long_stall=LONG_STALL,
        top=count,
    )
    return [
        row | ids
        for row in rows
        for ids in rds_causes.on_host(scope, row["host"], row["first"], row["last"]).query(
            SQL.rds_sender, its_run=row["run"], its_tid=row["tid"]
        )
    ]
