from collections.abc import Callable

from stallscope.schemas.rows import Array

WORD_CACHE_BYTES: int
RUN_BYTES: int
MEMORY_BYTES: int
MOST_EVENTS: int

def count_lines(text: bytes, /) -> int: ...
def has_front(line: bytes, dialect: int, ticking: bool, /) -> bool: ...
def read_lines(
    text: bytes,
    first_number: int,
    dialect: int,
    vocabulary: tuple[Callable[[bytes], int], ...],
    cache: Array,
    records: Array,
    lines: Array,
    /,
) -> None: ...
def survey(tally: Array, records: Array, notes: Array, /) -> tuple[int, int]:
    """How many records are kept, and how many notes were written."""

def in_order(records: Array, /) -> bool: ...
def pack(records: Array, /) -> bytes: ...
def unpack(page: bytes, records: Array, /) -> None: ...
def look_ahead(
    traits: Array, evidence: Array, run: Array, marks: Array, records: Array = ..., first: int = 0, /
) -> None:
    """With no records, it ends the run."""

def translate(
    traits: Array,
    memory: Array,
    block: int,
    records: Array,
    marks: Array,
    row: int,
    events: Array,
    rows: Array,
    /,
) -> tuple[int, int]:
    """The next row to translate, and how many events were written."""
