"""Which host has an RDS address."""

from collections import defaultdict

from stallscope.analysis.shared.scope import SQL, Scope
from stallscope.common import times

_ADDRESSES_LAST = times.HOUR  # collectors repeat them more often than this


class Owners:
    """Which host has an address, among all hosts, selected or not."""

    def __init__(self, scope: Scope) -> None:
        rows = scope.query(SQL.addresses, from_time=times.sql_time(scope.start - _ADDRESSES_LAST))
        self._selected = set(scope.host_names)
        self._hosts: defaultdict[str, set[str]] = defaultdict(set)
        for row in rows:
            self._hosts[row["address"]].add(row["host"])
        self._hosts.pop("::", None)  # of sends that failed for want of an address

    def of(self, address: str, seen_from: str | None = None) -> str | None:
        """None if no host has it, or several do: clusters often reuse one private network."""
        hosts = self._hosts.get(address, set())
        if seen_from in hosts:
            return seen_from
        if address.startswith("127.") or address == "::1":
            return seen_from
        hosts = hosts & self._selected - {seen_from} or hosts
        return next(iter(hosts)) if len(hosts) == 1 else None
