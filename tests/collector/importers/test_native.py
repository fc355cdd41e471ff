"""The importers' C, on input of any shape."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallscope.collector.core.events import Kind
from stallscope.collector.importers import _native, records
from stallscope.collector.importers.lines import Lines
from stallscope.collector.importers.linux_text import DIALECTS, LinuxParser
from stallscope.collector.importers.lookahead import Lookahead
from stallscope.collector.importers.records import RECORD
from stallscope.collector.importers.survey import Survey
from stallscope.collector.importers.translator import Translator
from stallscope.collector.probes.workqueues.events import TraceSource
from stallscope.common.errors import StallscopeError
from tests.collector.importers.support import FREEBSD, SAMPLES, Imported, line, parsed, switch

# One of each. Two of its names have the same checksum.
SPELLINGS = Path(__file__).with_name("spellings.txt").read_text().splitlines()
WRITTEN_OUT = {"spellings": [line(us, 1, text) for us, text in enumerate(SPELLINGS)], "ktr": FREEBSD}
RELEASED_DIGESTS = {
    "perf.txt": 0xBF5A00D09EA9C51B,
    "trace-cmd-latency.txt": 0x65A2642050CC17F5,
    "trace-cmd-raw.txt": 0x6AF4E082828C4D6B,
    "trace-cmd.txt": 0x6AF4E082828C4D6B,
    "tracefs-latency.txt": 0xB634984EFDAB3EB7,
    "tracefs-no-flags.txt": 0x6AF4E082828C4D6B,
    "tracefs-tgid.txt": 0xBEB8DCAFFB68F66F,
    "tracefs.txt": 0x28512723C8E97AF3,
    "spellings": 0x857FE53E7763BDC7,
    "ktr": 0xAB0EF286B6A23DE2,
}


@pytest.mark.parametrize("name", RELEASED_DIGESTS)
def test_a_trace_keeps_the_digest_by_which_stores_know_it(name):
    text = WRITTEN_OUT.get(name) or (SAMPLES / name).read_bytes()
    assert Imported(text).trace.digest == RELEASED_DIGESTS[name]


HEADS = [b"a-1 ( 7) [000] d..2. 1.000001: ", b"a-1 0d..2. 17us+: ", b"a 7/1 [000] 1.000000001: "]


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.number)
def test_a_line_cut_anywhere_is_read_without_the_next(dialect):
    whole = [HEADS[dialect.number] + text.encode() for text in SPELLINGS[:-1]]
    cut = [text[:end] + b"\n" for text in whole for end in range(len(text) + 1)]
    forwards, backwards = (parsed(b"".join(lines), dialect) for lines in (cut, cut[::-1]))
    backwards["order"] = len(cut) + 1 - backwards["order"]
    fields = [name for name in RECORD.names if not name.endswith("name")]  # the first to come gets a checksum
    assert len(forwards) > len(whole) and forwards[fields].tolist() == backwards[fields][::-1].tolist()


@settings(max_examples=100)
@given(
    st.sampled_from(DIALECTS), st.sampled_from(SPELLINGS[:-1]), st.integers(0, 150), st.binary(max_size=20)
)
def test_a_damaged_line_gives_a_record_within_the_limits_or_none(dialect, event, at, damage):
    text = HEADS[dialect.number] + event.encode()
    found = parsed(text[:at] + damage.replace(b"\n", b"") + text[at + 1 :] + b"\n", dialect)
    assert len(found) <= 1 and (found["cpu"] < records.CPU_LIMIT).all()
    assert all((found[name] < records.TID_LIMIT).all() for name in ("current", "pid", "tid", "other"))


def test_names_that_differ_in_one_byte_or_outnumber_the_cache_stay_apart():
    names = [b"a" * at + b"b" + b"a" * after for at in range(30) for after in range(30)]
    names += [b"%d" % number for number in range(70_000)]
    text = b"".join(b"a-1 [000] 1.000000: irq_handler_entry: irq=1 name=%s\n" % name for name in names)
    survey = Survey("ftrace")
    first, again, _ = LinuxParser(DIALECTS[0], survey).parse([Lines(1, text)] * 2)
    assert [survey.names.text[code] for code in first["other_name"].tolist()] == names
    assert (again["other_name"] == first["other_name"]).all()


def test_too_many_names_end_the_reading(monkeypatch):
    monkeypatch.setattr(records, "MOST_NAMES", 2)
    with pytest.raises(StallscopeError, match="different names"):
        Imported([switch(tid, tid, "S", tid + 1) for tid in range(5)])


words = st.sampled_from([0, 1, 255, 256, 65_535, 65_536, 2**32 - 1]) | st.integers(0, 2**32 - 1)


@settings(max_examples=40)
@given(st.lists(words, min_size=1, max_size=40), st.integers(1, 20))
def test_a_page_comes_back_as_it_was_or_is_refused_if_short(values, count):
    page = np.resize(np.array(values, "<u4"), count * RECORD.itemsize // 4).view(RECORD)
    packed, back = _native.pack(page), np.empty(count, RECORD)
    _native.unpack(packed, back)
    assert back.tobytes() == page.tobytes()
    with pytest.raises(ValueError, match="wrong size"):
        _native.unpack(packed[:79], back)


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_records_that_make_no_sense_become_events_in_order(seed):
    chance, block, survey = np.random.default_rng(seed), np.zeros(300, RECORD), Survey("ftrace")
    block["time"] = np.cumsum(chance.integers(0, 10**7, len(block)))
    block["kind"] = chance.integers(records.SWITCH, records.FORGET + 1, len(block))
    for name in ("cpu", "context", "current", "flags", "arg", "tid", "other", "wide"):
        block[name] = chance.integers(0, 4, len(block))
    for name in ("current_name", "name", "other_name"):
        block[name] = chance.choice([0, survey.names[b"a"], survey.names[b"b"]], len(block))
    edges = np.isin(block["kind"], (records.IRQ_ENTER, records.IRQ_EXIT))
    block["ref"] = edges * (chance.integers(1, 4, len(block)) << 24)
    survey.add(block)
    survey.finish()
    lookahead = Lookahead(survey)
    lookahead.add_run([block])
    events = Translator(survey, lookahead.impostors, TraceSource()).events(block, lookahead.marks(block, 0))
    assert (np.diff(events["time"]) >= 0).all()
    assert np.count_nonzero(events["kind"] == Kind.SWITCH) == survey.kinds[records.SWITCH]


def test_memory_of_the_wrong_size_is_refused():
    small, block = np.zeros(8, np.uint8), np.zeros(1, RECORD)
    for function, arguments in (
        (_native.read_lines, (b"\n", 1, 0, (), small, block, small)),
        (_native.survey, (small, block, small)),
        (_native.look_ahead, (small, small, small, small, block, 0)),
        (_native.translate, (small, small, 1, block, small, 0, small, small)),
    ):
        with pytest.raises(ValueError, match="wrong size"):
            function(*arguments)
