"""Properties of the batch format, its packing, the histogram buckets and the subjects."""

import json
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from stallscope.schemas import batch, histogram
from stallscope.schemas.batch import BadBatch, decode, encode, encode_split
from stallscope.schemas.packing import pack, unpack
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables import all_tables
from stallscope.schemas.tables.sched import THREAD_WINDOWS
from tests.store.support import batch_of, random_rows, windows

PREAMBLE = struct.Struct("<8sHIII")
TABLES = st.sampled_from(sorted(all_tables()))
SEEDS = st.integers(0, 2**32)


def quick(examples):
    return settings(max_examples=examples, derandomize=True, database=None, deadline=None)


def sample(name, count, seed):
    return random_rows(all_tables()[name], count, np.random.default_rng(seed))


def opened(payload):
    body = zstandard.decompress(payload[PREAMBLE.size :])
    length = PREAMBLE.unpack_from(payload)[3]
    return body[:length], body[length:]


def sealed(header, planes):
    """Any body, with the right lengths and checksum."""
    stored = zstandard.compress(header + planes, 1)
    return PREAMBLE.pack(batch.MAGIC, 1, len(stored), len(header), zlib.crc32(stored, len(header))) + stored


def decodes_or_is_refused(payload):
    tracemalloc.start()
    try:
        for rows in decode(payload).tables:
            assert len(rows) == len(rows["time"]) and rows.nbytes <= batch.MAX_EXPANDED_BYTES
    except BadBatch as error:
        assert len(str(error)) < 400
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 5 * batch.MAX_EXPANDED_BYTES


@quick(150)
@given(
    arrays(st.sampled_from(["u1", "<u2", "<u4", "<u8", "<i2", "<i8", "<f8"]), st.integers(0, 30)),
    st.sampled_from([1, 100]),
    st.booleans(),
)
def test_packing_keeps_every_bit(values, repeats, rising):
    values = np.tile(values, repeats)  # long columns take another path
    width, planes = pack(values, rising)
    assert (
        unpack(np.frombuffer(b"".join(planes), np.uint8), len(values), width, values.dtype, rising).tobytes()
        == values.tobytes()
    )
    assert not planes or any(planes[-1])


@quick(40)
@given(TABLES, st.integers(0, 30), SEEDS, st.integers(0, 2**64 - 1), st.integers(-(2**63), 2**63 - 1))
def test_a_batch_comes_back_whole(name, count, seed, run, offset):
    original = batch_of("db.é 1", sample(name, count, seed), run=run, clock_offset_ns=offset)
    decoded = decode(encode(original))
    assert decoded.header == original.header
    assert [rows.records() for rows in decoded.tables] == [rows.records() for rows in original.tables]


def test_a_table_given_in_two_parts_loses_neither():
    parts = [sample("health", 2, seed) for seed in (1, 2)]
    (rows,) = decode(encode(batch_of("h", *parts))).tables
    assert rows.records() == parts[0].records() + parts[1].records()


@quick(15)
@given(st.integers(1, 80), SEEDS, st.integers(2500, 8000))
def test_splitting_keeps_the_rows_in_order_within_the_limit(count, seed, limit):
    tables = [sample(name, count, seed) for name in ("thread_windows", "health")]
    pieces = encode_split(batch_of("h", *tables, sequence=5), limit)
    decoded = [decode(piece.payload) for piece in pieces]
    assert all(len(piece.payload) <= limit for piece in pieces)
    assert [piece.header.sequence for piece in decoded] == list(range(5, 5 + len(pieces)))
    found = [record for piece in decoded for rows in piece.tables for record in rows.records()]
    assert found == [record for rows in tables for record in rows.records()]


def test_any_cut_or_flipped_bit_is_noticed():
    payload = encode(windows("h", [0, 1]))
    for index in range(len(payload)):
        flipped = payload[:index] + bytes([payload[index] ^ 1 << index % 8]) + payload[index + 1 :]
        for damaged in (payload[:index], flipped):
            with pytest.raises(BadBatch):
                decode(damaged)


@quick(200)
@given(
    TABLES, st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 3), st.binary(max_size=3)), max_size=4)
)
def test_mutated_bytes_never_crash_the_decoder(name, edits):
    header, planes = opened(encode(batch_of("h", sample(name, 5, 0))))
    body = bytearray(header + planes)
    for position, length, replacement in edits:
        start = position * 7919 % len(body)
        body[start : start + length] = replacement
    decodes_or_is_refused(sealed(bytes(body[: len(header)]), bytes(body[len(header) :])))


AWKWARD = [
    None,
    True,
    -1,
    0,
    1,
    9,
    2**22,
    2**32 - 1,
    2**64,
    1.5,
    float("inf"),
    "",
    "\ud800",
    [],
    [[]],
    {},
    {"a": 1},
]


@quick(300)
@given(TABLES, st.data())
def test_a_mutated_header_never_crashes_the_decoder(name, data):
    header, planes = opened(encode(batch_of("h", sample(name, 3, 0))))
    described = json.loads(header)
    columns = described["tables"][name]
    places = [(holder, key) for holder in (described, described["tables"], columns) for key in holder]
    places += [(entry, index) for entry in columns.values() for index in range(len(entry))]
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    if data.draw(st.booleans()):
        holder[key] = data.draw(st.sampled_from(AWKWARD))
    else:
        del holder[key]
    decodes_or_is_refused(sealed(json.dumps(described).encode(), planes))


@pytest.mark.parametrize(
    ("columns", "planes"),
    [
        ({"time": [2**32 - 1, 0, 0]}, b""),
        ({"time": [2**22, 0, 0]}, b""),  # the columns that it leaves out would fill the memory
        ({"time": [1, 0, 0], "thieves": [1, 4, 0]}, b"\xff" * 4),
        ({"time": [0, 0, 0]}, bytes(batch.MAX_EXPANDED_BYTES)),
    ],
    ids=["count", "defaults", "nested", "compression"],
)
def test_a_small_batch_cannot_claim_much_memory(columns, planes):
    described = json.loads(opened(encode(windows("h", [0])))[0]) | {"tables": {"thread_windows": columns}}
    with pytest.raises(BadBatch, match="expands past"):
        decode(sealed(json.dumps(described).encode(), planes))


def test_a_column_that_an_older_collector_lacks_takes_its_default():
    described = json.loads(opened(encode(windows("h", [0])))[0])
    described["tables"] = {"thread_windows": {"time": [1, 1, 0]}}
    (rows,) = decode(sealed(json.dumps(described).encode(), b"\x07")).tables
    assert rows.records() == Rows.from_records(THREAD_WINDOWS, [{"time": 7}]).records()


@quick(200)
@given(st.integers(1, 2**53) | st.integers(1, 100))
def test_a_duration_lies_within_its_bucket(ns):
    bucket = int(histogram.bucket_of(np.array([ns], np.uint64))[0])
    assert histogram.lower_bound(bucket) <= ns < histogram.lower_bound(bucket + 1)


def test_the_extremes_have_buckets():
    assert histogram.bucket_of(np.array([0, 2**63 - 1], np.int64)).tolist() == [0, histogram.BUCKETS - 4]
