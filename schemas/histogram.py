"""Histogram buckets that are the same on every host, so that histograms merge by adding counts.

Each power of two is cut into four. Bucket b holds the durations from `lower_bound(b)` up to
`lower_bound(b + 1)`, so a percentile read from a bucket's middle is within 12.5% of the truth.
"""

from __future__ import annotations

import numpy as np

from stallscope.schemas.columns import Column, Nested
from stallscope.schemas.rows import Array

SUB_BUCKETS = 4
BUCKETS = 256
_BIAS = 1023 * SUB_BUCKETS


def bucket_of(ns: Array) -> Array:
    # A float's exponent and its first two mantissa bits are the bucket.
    top = ns.astype(np.float64).view(np.int64)
    top >>= 50
    bucket: Array = (np.maximum(top.astype(np.int16), _BIAS) - _BIAS).astype(np.uint8)
    return bucket


def lower_bound(bucket: int) -> int:
    power, step = divmod(bucket, SUB_BUCKETS)
    return -(-((SUB_BUCKETS + step) << power) // SUB_BUCKETS)


def histogram(name: str, meaning: str) -> Nested:
    bounds = "holds durations from (4 + bucket % 4) * 2^(bucket / 4) / 4 ns"
    bucket = Column("bucket", "UInt8", bounds, rising=True)
    return Nested(name, meaning, (bucket, Column("count", "UInt32", "how many fell into the bucket")))
