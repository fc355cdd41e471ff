"""What the peer counted on the same lane, whether or not its host is selected."""

from stallscope.analysis.rds.lanes import PARTS, SQL
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope

_FIELDS = {
    "reverse_send_msg": "messages",
    "reverse_bytes": "size",
    "peer_arrived_msg": "arrived",
    "peer_recv_msg": "read",
    "peer_recv_bytes": "read_size",
    "peer_unread_ns": "unread",
    "peer_longest_unread_ns": "longest_unread",
}


def add(scope: Scope, rows: list[Row]) -> None:
    scope = scope.binding(
        peer_hosts={row["peer_host"] for row in rows} - {None}, collectors=PARTS["on_peer_host"]
    )
    counting = {row["host"] for row in scope.query(SQL.counting_hosts)}
    ends = {row["key"]: row for row in scope.query(SQL.sent_back)}
    # An older collector counts nothing that arrives.
    receiving = {host for (host, *_), end in ends.items() if end["read"] is not None}
    for row in rows:
        lane = row["peer_host"], row["peer"], row["local"], row["tos"]
        # A saved printout names no transport, at either end.
        transports = (row["transport"], "") if row["transport"] else ("", "ib", "tcp")
        nothing: Row = {}
        if row["peer_host"] in counting:
            nothing = {"messages": 0, "size": None if row["bytes"] is None else 0}
        if row["peer_host"] in receiving:
            nothing |= {"arrived": 0, "read": 0, "read_size": 0}
        end = next((ends[*lane, name] for name in transports if (*lane, name) in ends), nothing)
        row |= {field: end.get(name) for field, name in _FIELDS.items()}
