"""The rule for a stall, and the spans of windows in which one thread met it."""

from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why.queries import SQL
from stallscope.schemas.waits import LONG_STALL, OF_ELAPSED, OF_WANTED


def is_stall(lost_ns: int, run_ns: int, elapsed_ns: int) -> bool:
    return lost_ns > 0 and lost_ns >= max(OF_WANTED * (lost_ns + run_ns), OF_ELAPSED * elapsed_ns)


def worst_episodes(scope: Scope, count: int) -> list[Row]:
    """Runs of stalled windows, those that lost the most first, and only the worst of each process."""
    return scope.query(
        SQL.rolled_episodes if scope.by_name else SQL.episodes,
        of_wanted=OF_WANTED,
        of_elapsed=OF_ELAPSED,
        long_stall=LONG_STALL,
        top=count,
    )
