"""Which of a window's bursts are judged, and which of those get its few rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from stallscope.collector.stalls.facts import Kind
from stallscope.collector.stalls.finding import Burst, Source
from stallscope.collector.stalls.history import History
from stallscope.collector.stalls.judging import Judged

MOST_ROWS, MOST_JUDGED = 48, 128  # in a window
# The summaries tell of these too, or they may be idleness, so the rest of them are no loss.
MOST_ROWS_OF = {Source.CPU: 8, Source.BLOCK: 16, Source.STREAM: 12, Source.SLEEP: 2}
MOST_DOUBTFUL = 6  # requests that are not known to be unusual, and the like


@dataclass(frozen=True)
class Choice:
    burst: Burst
    judged: Judged
    goes_on: bool  # it has a row in an earlier window

    def says_all_of(self, other: Choice) -> bool:
        """One thread's wait may show as a sleep, as a request, and as several requests at once."""
        if other.goes_on or other.is_for_another_host or self.worth < other.worth:
            return False
        shared = min(self.burst.end, other.burst.end) - max(self.burst.start, other.burst.start)
        is_same_thread = self.judged.chain[0].thread.tid == other.judged.chain[0].thread.tid
        return is_same_thread and 2 * shared > other.burst.end - other.burst.start

    @property
    def is_for_another_host(self) -> bool:
        request = self.judged.request
        return request is not None and request.kind == Kind.SERVED and not request.is_local

    @property
    def worth(self) -> tuple[bool, bool, int]:
        return self.judged.stalled, bool(self.judged.chain[0].workers), -self.burst.longest.source


def choose(
    past: History, bursts: list[Burst], judge: Callable[[Burst], Choice | None]
) -> tuple[list[Choice], int]:
    """With the number of bursts that had evidence, and were left out."""
    chosen: list[Choice] = []
    judged = left_out = 0
    for burst in _worst_of_each_first(past, bursts):
        source = burst.longest.source
        alike = sum(each.burst.longest.source is source for each in chosen)
        if source in MOST_ROWS_OF and alike >= MOST_ROWS_OF[source]:
            continue
        if len(chosen) >= MOST_ROWS or judged >= MOST_JUDGED:
            left_out += source <= Source.STACK
            continue
        judged += 1
        if not (choice := judge(burst)) or any(each.says_all_of(choice) for each in chosen):
            continue
        if not _is_doubtful(choice) or sum(map(_is_doubtful, chosen)) < MOST_DOUBTFUL:
            chosen = [*(each for each in chosen if not choice.says_all_of(each)), choice]
    return chosen, left_out


def _is_doubtful(choice: Choice) -> bool:
    return not (choice.judged.stalled or choice.judged.evidence)


def _worst_of_each_first(past: History, bursts: list[Burst]) -> list[Burst]:
    """Each service's worst, then each one's second, and so on. What may be idleness comes last."""
    seen: Counter[tuple[object, ...]] = Counter()
    ranked = []
    by_length = sorted(bursts, key=lambda burst: (burst.longest.source > Source.CPU, -burst.lost))
    for place, burst in enumerate(by_length):
        source = burst.longest.source
        # Finding a thread's process takes too long to do for a flood.
        process = past.thread(past.thread(burst.longest.tid).pid if place < 4 * MOST_JUDGED else 0)
        service = max(source, Source.STREAM), process.comm, process.cgroup
        ranked.append(((source > Source.CPU, seen[service], source), burst))
        seen[service] += 1
    return [burst for _, burst in sorted(ranked, key=lambda entry: entry[0])]
