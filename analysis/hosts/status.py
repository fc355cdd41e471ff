"""Whether a host still reports, by its last row of health."""

from stallscope.analysis.shared.queries import Queries
from stallscope.analysis.shared.result import Row
from stallscope.common import times

SQL = Queries(__package__)
_SILENT_AFTER_WINDOWS = 3
_SILENT_AFTER_AT_LEAST = 30 * times.SECOND


def allowed_quiet_ns(health: Row) -> int:
    return int(max(_SILENT_AFTER_WINDOWS * health["window_ns"], _SILENT_AFTER_AT_LEAST))


def status_at(health: Row, now: int) -> str:
    """`now` is on the host's clock."""
    if health["source"] != "live":
        return "imported"
    if health["last"]:
        return "stopped"
    return "silent" if now - health["seen"] > allowed_quiet_ns(health) else "live"
