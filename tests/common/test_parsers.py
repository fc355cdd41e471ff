import subprocess
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallscope.analysis.shared.histograms import log2_rows, percentile
from stallscope.common import times, units
from stallscope.common.errors import UsageError
from stallscope.common.options import parse_labels, parse_size
from stallscope.common.text import shell_word
from stallscope.schemas.services import unit_of
from tests.analysis.synthetic import S, histogram

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
PARIS = ZoneInfo("Europe/Paris")


def at(text):
    return int(datetime.fromisoformat(text).timestamp()) * S


NOW = at("2026-03-31T12:00:00+02:00")  # a Tuesday, two days after the clocks went forward


@pytest.mark.parametrize(
    ("text", "ns"),
    [
        ("30s", 30 * S),
        ("1h30m", 5400 * S),
        ("1.5 min", 90 * S),
        ("250us", 250_000),
        ("0", 0),
        ("0.1s", S // 10),
    ],
)
def test_durations(text, ns):
    assert times.parse_duration(text) == ns


@pytest.mark.parametrize("text", ["", "30", "-1s", "1M", "s", "1s2", "1e9s", "infs", "99999999w", "1..5s"])
def test_bad_durations(text):
    with pytest.raises(UsageError):
        times.parse_duration(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("now", "2026-03-31T12:00+02:00"),
        ("15m", "2026-03-31T11:45+02:00"),
        ("2h ago", "2026-03-31T10:00+02:00"),
        ("03:00", "2026-03-31T03:00+02:00"),
        ("23:10:05", "2026-03-30T23:10:05+02:00"),
        ("tuesday", "2026-03-31T00:00+02:00"),
        ("last tuesday", "2026-03-24T00:00+01:00"),
        ("last mon 09:00", "2026-03-30T09:00+02:00"),
        ("Tue 13:00", "2026-03-24T13:00+01:00"),
        ("saturday", "2026-03-28T00:00+01:00"),
        ("yesterday 14:30", "2026-03-30T14:30+02:00"),
        ("2026-01-05", "2026-01-05T00:00+01:00"),
        ("2026-01-05 03:04", "2026-01-05T03:04+01:00"),
        ("2026-01-05T03:04:05Z", "2026-01-05T03:04:05+00:00"),
        ("1772334000", "2026-03-01T03:00+00:00"),
    ],
)
def test_times(text, expected):
    assert times.parse_time(text, PARIS, NOW) == at(expected)


def test_a_day_is_whole_though_the_clocks_change_in_it():
    assert times.parse_day("sunday", PARIS, NOW) == (
        at("2026-03-29T00:00+01:00"),
        at("2026-03-30T00:00+02:00"),
    )
    assert [times.parse_day(text, PARIS, NOW) for text in ("now", "7d", "sunday 03:00")] == [None] * 3


@pytest.mark.parametrize(
    "text",
    [
        "",
        "soon",
        "last",
        "last today",
        "last 03:00",
        "25:00",
        "2026-13-01",
        "1772334000000",
        "0001-01-01",
        "9999w",
    ],
)
def test_bad_times(text):
    with pytest.raises(UsageError):
        times.parse_time(text, PARIS, NOW)


@pytest.mark.parametrize(
    ("text", "since", "until"),
    [
        ("2h..1h", "2026-03-31T10:00+02:00", "2026-03-31T11:00+02:00"),
        ("11:00..13:00", "2026-03-31T11:00+02:00", "2026-03-31T13:00+02:00"),
        ("friday 23:00..01:00", "2026-03-27T23:00+01:00", "2026-03-28T01:00+01:00"),
    ],
)
def test_a_range_ends_at_the_first_such_time_after_its_start(text, since, until):
    assert times.parse_range(text, PARIS, NOW) == (at(since), at(until))


@pytest.mark.parametrize("text", ["..", "1h", "1h..2h", "03:00..03:00"])
def test_bad_ranges(text):
    with pytest.raises(UsageError):
        times.parse_range(text, PARIS, NOW)


def test_the_local_zone_keeps_its_rules(monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Paris")
    assert times.parse_zone("local") == PARIS


@pytest.mark.parametrize("text", ["Mars/Olympus", "../etc/passwd", "", "Europe", "+25:00"])
def test_bad_zones(text):
    with pytest.raises(UsageError):
        times.parse_zone(text)


@quick
@given(st.integers(0, times.LATEST), st.sampled_from(["UTC", "Europe/Paris", "-03:30"]))
def test_a_printed_time_reads_back_exactly(ns, zone):
    assert times.parse_time(times.iso_time(ns, times.parse_zone(zone)), UTC, NOW) == ns


@quick
@given(st.integers(0, 999), st.integers(0, 999), st.integers(0, 10**12))
def test_the_terms_of_a_duration_add_up(hours, seconds, ns):
    assert times.parse_duration(f"{hours}h{seconds}s{ns}ns") == (hours * 3600 + seconds) * S + ns


@quick
@given(
    st.lists(st.sampled_from([*"0123456789.:-+ TZsmhdw\0²", "ago", "mon", "2026-03-", "99999"])).map("".join)
)
def test_any_text_is_parsed_or_refused(text):
    for parse in (times.parse_duration, lambda text: times.parse_time(text, PARIS, NOW)):
        try:
            assert 0 <= parse(text) <= times.LATEST
        except UsageError as error:
            assert error.fix


@pytest.mark.parametrize(
    ("ns", "text"),
    [
        (0, "0"),
        (999, "999ns"),
        (999_600, "1.00ms"),
        (9996 * 10**6, "10.0s"),
        (150 * S, "2.50min"),
        (-2 * S, "-2.00s"),
    ],
)
def test_durations_are_shown_in_three_digits(ns, text):
    assert units.duration(ns) == text


def test_sizes_and_labels():
    assert [parse_size(text) for text in ("4096", "64MB", "1.5GiB", "2k")] == [4096, 2**26, 3 * 2**29, 2048]
    assert parse_labels(["rack=r4", "note=a=b"]) == {"rack": "r4", "note": "a=b"}
    for parse, bad in [
        (parse_size, "-1MB"),
        (parse_size, "MB"),
        (parse_labels, ["a"]),
        (parse_labels, ["a=1", "a=2"]),
    ]:
        with pytest.raises(UsageError):
            parse(bad)


ID = "0123456789ab" + "c" * 52
POD = "1b2c3d4e-0000-4111-8222-333344445555"
SLICE = f"kubepods-burstable-pod{POD.replace('-', '_')}.slice"


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/", "/"),
        ("", ""),
        ("/batch/nightly", "/batch/nightly"),
        ("/system.slice/postgresql@15-main.service", "postgresql@15-main.service"),
        ("/system.slice/systemd-udevd.service/udev", "systemd-udevd.service"),
        ("/user.slice/user-1000.slice/user@1000.service/app.slice/a\\x2db.scope", "a-b.scope"),
        ("/user.slice", "user.slice"),
        (f"/docker/{ID}", "container 0123456789ab"),
        (f"/system.slice/docker-{ID}.scope/init.scope", "container 0123456789ab"),
        (f"/machine.slice/libpod-{ID}.scope/container", "container 0123456789ab"),
        ("/lxc.payload.web/system.slice/cron.service", "container web"),
        (f"/kubepods/burstable/pod{POD}/{ID}", f"pod {POD}/0123456789ab"),
        (
            f"/kubepods.slice/kubepods-burstable.slice/{SLICE}/cri-containerd-{ID}.scope",
            f"pod {POD}/0123456789ab",
        ),
        (f"/system.slice/containerd.service/{SLICE}:cri-containerd:{ID}", f"pod {POD}/0123456789ab"),
        (f"/kubepods.slice/kubepods-burstable.slice/{SLICE}", f"pod {POD}"),
    ],
)
def test_cgroup_names(path, name):
    assert unit_of(path) == name


def buckets(*lengths):
    return {row["bucket"]: row["count"] for row in histogram(*lengths)}


@quick
@given(st.lists(st.integers(100, 10**12), min_size=1), st.sampled_from([50, 90, 99, 100]))
def test_a_percentile_is_within_an_eighth(lengths, percent):
    exact = sorted(lengths)[-(-len(lengths) * percent // 100) - 1]
    assert abs(percentile(buckets(*lengths), percent) - exact) <= exact / 8


def test_log2_rows_keep_the_empty_ones_between():
    rows = [tuple(row.values()) for row in log2_rows(buckets(1024, 2047, 4096))]
    assert rows == [(1024, 2048, 2), (2048, 4096, 0), (4096, 8192, 1)]
    assert (log2_rows({}), percentile({}, 50)) == ([], None)


@settings(max_examples=5)
@given(st.lists(st.text(st.characters(codec="utf-8", min_codepoint=1)), min_size=40, max_size=40))
def test_a_word_is_printable_and_the_shell_reads_it_back(words):
    line = " ".join(map(shell_word, words))
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"])
    assert line.isprintable() and printed.decode().split("\0")[:-1] == words
