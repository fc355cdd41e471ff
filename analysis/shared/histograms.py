"""Merging stored histograms, and reading percentiles and log2 rows from them.

A percentile is the middle of the bucket that holds it, so it is within 12.5% of the true value.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from stallscope.analysis.shared.result import Bucket
from stallscope.schemas.histogram import SUB_BUCKETS, lower_bound

Histogram = dict[int, int]  # bucket to count


def from_merged(counts: Sequence[int]) -> Histogram:
    """From a query's `sumResampleArray(0, 256, 1)`, which costs under half of what sumMap does."""
    return {bucket: count for bucket, count in enumerate(counts) if count}


def from_map(summed: Sequence[Sequence[int]]) -> Histogram:
    """From a query's `sumMap`, which is the cheaper where most rows have none."""
    return dict(zip(*summed, strict=True))


def middle(bucket: int) -> int:
    return (lower_bound(bucket) + lower_bound(bucket + 1)) // 2


def percentile(histogram: Histogram, percent: float) -> int | None:
    """The duration that this percentage of the samples do not exceed; None if there are none."""
    buckets = sorted(bucket for bucket, count in histogram.items() if count)
    total = sum(histogram.values())
    for bucket, so_far in zip(buckets, accumulate(histogram[bucket] for bucket in buckets), strict=True):
        if so_far * 100 >= total * percent:
            return middle(bucket)
    return None


def log2_rows(histogram: Histogram) -> list[Bucket]:
    """A row for each power of two from the first used to the last, the empty ones between included."""
    counts: Counter[int] = Counter()
    for bucket, count in histogram.items():
        counts[bucket // SUB_BUCKETS] += count
    powers = range(min(counts), max(counts) + 1) if counts else ()
    return [{"from_ns": 1 << power, "to_ns": 2 << power, "count": counts[power]} for power in powers]
