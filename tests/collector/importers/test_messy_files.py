"""Files as people have them: repacked, decorated, out of order, damaged or of another kind."""

import gzip
import random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallscope.collector.importers import replay, sorter, source
from stallscope.common.errors import StallscopeError
from stallscope.schemas.rows import printable
from tests.collector.importers.support import (
    BASIC,
    BASIC_LIFE,
    FREEBSD,
    FUNCCOUNT,
    SAMPLES,
    Imported,
    parsed,
    switch,
)

CLEAN = {
    "ftrace": (SAMPLES / "tracefs-tgid.txt").read_bytes(),
    "perf": (SAMPLES / "perf.txt").read_bytes(),
    "ktr": "".join(FREEBSD).encode(),
    "funccount": FUNCCOUNT.encode(),
}
CHANGES = {
    "gzip": gzip.compress,
    "two gzip members": lambda text: gzip.compress(text[:99]) + gzip.compress(text[99:]),
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "utf-16": lambda text: text.decode().encode("utf-16"),
    "prompts": lambda text: b"Tuesday's stall\n\nroot@db1:~# cat trace\n" + text + b"root@db1:~# ",
    "blank lines": lambda text: text.replace(b"\n", b"\n \n\n"),
    "trailing blanks": lambda text: text.replace(b"\n", b" \t\n"),
    "colour": lambda text: b"".join(b"\x1b[32m%s\x1b[0m\n" % line for line in text.splitlines()),
    "no final newline": lambda text: text[:-1],
    "cut last line": lambda text: text + text.splitlines()[-1][:30],
}


@pytest.mark.parametrize("form", CLEAN)
def test_variants_give_the_clean_files_rows(form):
    clean = Imported(CLEAN[form])
    assert clean.trace.source == form
    expected = clean.encoded()
    assert [
        name for name, change in CHANGES.items() if Imported(change(CLEAN[form])).encoded() != expected
    ] == []


def test_a_systrace_page_gives_only_its_trace():
    data = '  <script class="trace-data" type="application/text">\n{}  </script>\n'
    viewer = f"<!DOCTYPE html>\n<html><script>const example = `\n{switch(5, 7, 'S', 8)}`</script>\n"
    blocks = ["PROCESS DUMP\nroot 1 0 init\n", "# tracer: nop\n" + "".join(BASIC), '{"traceEvents": []}']
    page = Imported([viewer, *map(data.format, blocks), "</html>\n"])
    assert page.encoded() == Imported(BASIC).encoded() and not page.trace.damage.below.count


@pytest.mark.parametrize("form", ["ftrace", "ktr"])
def test_neither_the_order_of_lines_nor_the_size_of_blocks_matters(form, monkeypatch):
    expected = Imported(CLEAN[form]).rows("thread_windows")
    lines = [text for text in CLEAN[form].splitlines(keepends=True) if not text.startswith(b"#")]
    random.Random(1).shuffle(lines)
    monkeypatch.setattr(source, "CHUNK_BYTES", 500)
    for name, size in (("BLOCK_RECORDS", 10), ("PAGE_RECORDS", 2), ("OUTPUT_RECORDS", 4)):
        monkeypatch.setattr(sorter, name, size)
    assert Imported(b"".join(lines)).rows("thread_windows") == expected


def test_unreadable_lines_are_counted_and_the_first_is_kept():
    imported = Imported(["a title\n", *BASIC[:2], "garbage\n", BASIC[2][:70] + "\n", *BASIC[2:], "cut"])
    inside, below = imported.trace.damage.inside, imported.trace.damage.below
    assert (inside.count, inside.number, inside.text, below.count) == (2, 4, "garbage", 1)
    assert imported.losses() == {"unreadable_line": 2} and imported.life(1) == BASIC_LIFE


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"PERFILE2\x68\0\0\0", "perf script .* -i trace.txt"),
        (b"\x17\x08Dtracing6\0", "trace-cmd report .* -i trace.txt"),
        (b"\n\x05\0\x01", "traceconv"),
        (b"", "holds no events"),
        (b"# tracer: nop\n#\n", "holds no events"),
        (b"name,value\n", "no known format; it begins 'name,value'"),
        (gzip.compress(CLEAN["ftrace"])[:-20], "damaged gzip"),
        (b"  sh-1 [000] 1.000000: cpu_idle: state=1\n", "commonest event is cpu_idle"),
        (b"  sh-1 [000] 1.000000: sched_switch: task sh:1\n", "line 1 could not be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, message):
    with pytest.raises(StallscopeError, match=message):
        Imported(data)


PIECES = [
    b" ",
    b"-1",
    b"[000]",
    b": ",
    b"1.5",
    b" ==> ",
    b" next_comm=",
    b" prev_pid=",
    b"(",
    b"\xe2\x82",
    b"\x1b",
]
comms = st.lists(st.sampled_from([*PIECES, b"</script>", b'"', b"#", b"a"])).map(
    lambda parts: b"".join(parts)[:15]
)


@settings(max_examples=60)
@given(comms, st.sampled_from([b"%16s-1 [000] d..2.", b"%16s 1 [000]"]))
def test_any_name_stays_a_name(comm, head):
    def renamed(text):
        front, event = text.encode().split(b" 100.")
        own = (
            head % comm
            if b"one-1" in front
            else (head % b"other").replace(b"1", b"2" if b"two" in front else b"0")
        )
        return own + b" 100." + event.replace(b"comm=one", b"comm=" + comm)

    imported = Imported(b"".join(map(renamed, BASIC)))
    assert imported.life(1) == BASIC_LIFE and imported.intervals(1)[0]["comm"] == printable(comm)


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.integers(0, 7 * 10**9 - 1), st.text("0123456789", min_size=6, max_size=9)), min_size=1
    )
)
def test_times_are_read_exactly(times):
    text = "".join(f"sh-1 [000] {whole}.{fraction}: a: b\nno time: here\n" for whole, fraction in times)
    expected = [whole * 10**9 + int(fraction.ljust(9, "0")) for whole, fraction in times]
    assert parsed(text.encode())["time"].tolist() == expected


edits = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 60),
        st.sampled_from([*PIECES, b"", b"\n", b"9", b"9" * 25, b"\0", b"\nCPU:1 [LOST 5 EVENTS]\n"]),
    ),
    min_size=1,
    max_size=5,
)


@pytest.mark.parametrize("form", CLEAN)
@settings(max_examples=40)
@given(edits)
def test_damage_is_refused_or_leaves_sums_that_hold(form, changes):
    text = CLEAN[form]
    for where, removed, inserted in changes:
        at = int(where * len(text))
        text = text[:at] + inserted + text[at + removed :]
    try:
        with patch.object(replay, "WINDOWS", ()):  # a damaged time would make hundreds of short ones
            imported = Imported(text)
    except StallscopeError as error:
        assert error.fix
        return
    assert imported.encoded()
    for row in imported.rows("thread_windows"):
        parts = [row[f"{part}_ns"] or 0 for part in ("wait", "irq", "run", "blocked", "sleep", "unknown")]
        assert sum(parts) <= row["window_ns"]
        assert sum(thief["ns"] for thief in row["thieves"]) == sum(parts[:2])
