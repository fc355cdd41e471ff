"""ftrace text inside JSON or a script, or behind the names of files and instances."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallscope.collector.importers import source
from stallscope.common.errors import StallscopeError
from tests.collector.importers.support import BASIC, BASIC_LIFE, SAMPLES, Imported, line, switch

PAGE = '<!DOCTYPE HTML>\n<script>if(linuxPerfData)go("a")</script>\n  <script>\n  var linuxPerfData = "{}";\n'
PAGE += "  </script>\n</html>\n"


def escaped(text):
    return json.dumps(text, ensure_ascii=False)[1:-1]


WRAPPERS = {
    "json": lambda text: json.dumps({"traceEvents": [{"args": {"n": 1}}], "systemTraceEvents": text}),
    "indented json": lambda text: json.dumps({"systemTraceEvents": text, "metadata": {}}, indent=2),
    "script": lambda text: PAGE.format("\\\n" + "".join(escaped(t) + "\\n\\\n" for t in text.splitlines())),
    "script with no page": lambda text: "".join(escaped(t) + "\\n\\\n" for t in text.splitlines()),
    "script in one line": lambda text: PAGE.format(escaped(text)),
}
names = st.lists(st.sampled_from(['"', '";', "\\", "\\n", "é", "</script>", "{", " ", "a"]), max_size=6).map(
    lambda parts: "".join(parts).encode()[:15].decode(errors="ignore")
)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@settings(max_examples=20)
@given(names)
def test_a_wrapped_trace_gives_the_bare_ones_rows(wrapper, name):
    text = "# tracer: nop\n" + "".join(BASIC).replace("comm=one", f"comm={name}")
    wrapped = Imported(WRAPPERS[wrapper](text))
    assert wrapped.encoded() == Imported(text).encoded() and wrapped.life(1) == BASIC_LIFE
    assert not wrapped.trace.damage.below.count


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapped_trace_may_span_blocks_and_be_gzipped(wrapper, monkeypatch):
    text = (SAMPLES / "tracefs.txt").read_text()
    monkeypatch.setattr(source, "CHUNK_BYTES", 500)
    assert Imported(gzip.compress(WRAPPERS[wrapper](text).encode())).encoded() == Imported(text).encoded()


def test_systrace_itself_escaped_nothing_but_newlines():
    text = "".join([*BASIC[:2], line(20, 2, 'tracing_mark_write: B|2|"a";'), *BASIC[2:]])
    assert Imported(PAGE.format("\\\n" + text.replace("\n", "\\n\\\n"))).encoded() == Imported(text).encoded()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"traceEvents": [], "systemTraceEvents": ""}', "no ftrace text in systemTraceEvents"),
        ('{"traceEvents": [], "systemTraceEvents": {"name": "ETW"}}', "no ftrace text in systemTraceEvents"),
        ('[{"ph": "X"}]', "no ftrace text in systemTraceEvents"),
        (WRAPPERS["json"]("".join(BASIC))[:-9], "damaged JSON"),
        ("```json\n" + WRAPPERS["json"]("".join(BASIC)), "other text above its JSON"),
        ('{"a": ' * 100_000, "damaged JSON"),
        (WRAPPERS["script in one line"]("".join(BASIC) * 4000), "one line of 1 MB or more"),
    ],
    ids=["empty", "windows", "array", "cut", "fenced", "deep", "long"],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(StallscopeError, match=message):
        Imported(text)


def test_json_past_the_limit_is_refused_with_a_way_round(monkeypatch):
    monkeypatch.setattr("stallscope.collector.importers.wrappers.LARGEST_JSON", 100)
    with pytest.raises(StallscopeError, match=r"JSON of over.*jq -r \.systemTraceEvents trace\.txt"):
        Imported(WRAPPERS["json"]("".join(BASIC)))


def under(name, lines):
    return [f"{name}: {text}" for text in lines]


@pytest.mark.parametrize("sample", ["trace-cmd", "trace-cmd-latency"])
@settings(max_examples=10)
@given(st.from_regex(r" {0,3}[a-z/][a-z0-9_./-]{0,90}(:[a-z]+)?", fullmatch=True))
def test_a_name_before_every_line_changes_nothing(sample, name):
    lines = (SAMPLES / f"{sample}.txt").read_text().splitlines(keepends=True)
    lines.insert(60, "CPU:1 [25 EVENTS DROPPED]\n")
    lines.insert(30, "CPU 2 is empty\n")
    expected = Imported(lines)
    assert Imported(under(name, lines)).encoded() == expected.encoded()
    assert expected.losses()["trace_gap"] == 25


def test_line_numbers_are_not_instances():
    numbered = [f"trace.txt:{number}:{text}" for number, text in enumerate(BASIC)]
    assert Imported(numbered).encoded() == Imported(BASIC).encoded()


def test_a_gap_runs_between_the_lines_of_its_own_instance():
    other = [line(us, 2, "cpu_frequency: state=1") for us in (40, 60)]
    # trace-cmd gives the line below a marker no name.
    lost = [*under("sched", ["CPU:0 [9 EVENTS DROPPED]\n"]), BASIC[3]]
    imported = Imported(
        [*under("sched", BASIC[:3]), *under("power", other), *lost, *under("sched", BASIC[4:])]
    )
    assert imported.life(1) == [("run", 10), ("sleep", 20), ("unknown", 39), ("run", 30)]
    assert imported.losses() == {"trace_gap": 9}


def test_the_switches_of_a_host_and_its_guest_are_not_mixed():
    with pytest.raises(StallscopeError, match=r"Both host.dat and guest.dat have switches of CPU 0"):
        Imported([*under("host.dat", BASIC), *under("guest.dat", [switch(50, 3, "S", 0)])])
