"""Any process can take the name of a kernel thread, and must not be taken for one."""

from collections.abc import Collection

from stallscope.analysis.shared.scope import SQL, Scope

KERNEL_NAMES = KSOFTIRQD, KWORKER = "ksoftirqd/", "kworker/"


def with_impostors(scope: Scope, hosts: Collection[str]) -> Scope:
    """Binds `impostors`, each by its host, run and thread, and the pattern `kernel_names`."""
    scope = scope.binding(kernel_names=f"^({'|'.join(KERNEL_NAMES)})")
    rows = scope.query(SQL.impostors, among=hosts)
    return scope.binding(impostors={(row["host"], row["run"], row["thread"]) for row in rows})
