from itertools import pairwise

import pytest
from pytest import approx

from tests.analysis.compare.fleets import scenes
from tests.analysis.synthetic import MS, pick, stored
from tests.browser import chromium, opened

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with stored(tmp_path_factory.mktemp("compare"), scenes()) as store:
        yield store


@pytest.fixture
def compare(cli):
    return lambda hosts, *options: cli.json("compare", "--host", hosts, "--comm", "db", *options)


def at(seconds):
    return f"2026-03-01T03:00:{seconds:02}+00:00"


def test_a_hog_is_marked_named_and_dated(compare):
    report = compare("hog*")
    assert pick(report["hosts"], "host", "outlier", "stolen_share", "top_thief") == [
        ("hog5", True, approx(0.16), "backup.sh"),
        *((f"hog{n}", False, approx(0.01), "sshd") for n in (1, 2, 3, 4)),
    ]
    assert pick(report["hosts"][:1], "migrations", "wait_p50_ns", "wait_p99_ns") == [
        (12, approx(MS, rel=0.125), approx(50 * MS, rel=0.125))
    ]
    assert pick(report["findings"], "summary", "limit", "began", "ended", "value_then") == [
        ("hog5 loses 15.0% to backup.sh, the other hosts nothing", approx(0.06), at(20), at(50), approx(0.31))
    ]
    assert pick(report["differences"], "name", "unit", "relation") == [
        ("backup.sh", "backup.service", "neighbour")
    ]
    assert pick(report["appeared"], "name", "pid", "cpus", "earlier_cpus") == [
        ("backup.sh", 102, approx(0.3), 0)
    ]
    assert report["warnings"] == []


def test_without_a_filter_the_hog_is_still_the_thief_and_not_the_victim(cli):
    report = cli.json("compare", "--host", "hog*")
    assert pick(report["hosts"][:1], "host", "outlier", "top_thief") == [("hog5", True, "backup.sh")]
    assert pick(report["differences"], "name", "share") == [("backup.sh", approx(0.15))]


def test_hosts_that_are_alike(cli):
    out = cli("compare", "--host", "hog[1-4]").out
    assert "No host stands out." in out and "OUTLIER" not in out


def test_own_threads_quota_interrupts_and_steal_are_told_apart(compare, cli):
    report = compare("kind*")
    assert [row["summary"] for row in report["findings"]] == [
        "kind-quota loses 40.0% to the CPU quota of pod 0a1b2c3d-1111-2222-3333-444455556666, "
        "6 other hosts nothing",
        "kind-irq loses 30.0% to softirq NET_RX, 6 other hosts nothing",
        "kind-own loses 30.0% to its own threads (db), 6 other hosts nothing",
        "kind-steal loses 15.0% of its CPUs to the hypervisor, the median host 0.0%",
    ]
    shares = [f"{name}_share" for name in ("neighbour", "own", "quota", "irq", "steal")]
    assert pick(report["hosts"][:4], "flags", *shares) == [
        (["stolen"], 0.01, 0, 0.4, 0, 0),
        (["stolen"], 0.01, 0, 0, 0.3, 0),
        (["stolen"], 0.01, 0.3, 0, 0, 0),
        (["steal"], 0.01, 0, 0, 0, 0.15),
    ]
    assert [row["began"] for row in report["findings"]] == [None, None, None, at(30)]
    out = cli("compare", "--host", "kind*", "--comm", "db").out
    assert max(map(len, out.splitlines())) <= 100 and out.count("OUTLIER") == 3


def test_a_wait_reason_stands_out_even_if_the_blocked_total_does_not(compare):
    report = compare("disk*")
    assert pick(report["findings"], "host", "measure", "name", "value", "usual", "began") == [
        ("disk5", "blocked", None, 0.8, 0.3, None),  # it has no stacks, so no reason
        ("disk4", "blocked", "journal", 0.2, 0, at(20)),
    ]
    assert any("stacks probe was off on disk5" in warning for warning in report["warnings"])


def test_workqueue_delay(compare):
    report = compare("queue*")
    assert pick(report["findings"], "summary", "began") == [
        (
            "queue4's work items wait 67.3ms on average in the queue xfs-cil/sda2, the median host 1.00ms",
            at(40),
        )
    ]
    assert pick(report["hosts"][:1], "host", "outlier", "flags") == [("queue4", False, ["workqueue"])]


def test_hosts_with_little_or_lossy_data_are_not_ranked(compare):
    report = compare("poor*")
    assert pick(report["hosts"][3:], "host", "status", "outlier") == [
        ("poor-brief", "little data", None),
        ("poor-idle", "little data", None),
        ("poor-other", "no threads", None),
        ("poor-overflow", "lossy", None),
        ("poor-unknown", "lossy", None),
    ]
    assert pick(report["hosts"][5:6], "stolen_share", "own_share", "migrations") == [(None, None, None)]
    assert report["findings"] == []
    assert sum(warning.startswith("Not compared") for warning in report["warnings"]) == 3


def test_names_match_with_their_digits_folded(compare):
    def differences(*options):
        return pick(compare("ora*", *options)["differences"], "name", "share", "usual_share")

    assert differences() == [("ora_lms#_prod#", 0.5, 0.2)]
    assert differences("--fold", "[0-9]+$") == [("ora_lms0_prod3", 0.25, 0.1), ("ora_lms1_prod3", 0.25, 0.1)]
    assert differences("--fold", "") == [("ora_lms0_prod3", 0.25, 0), ("ora_lms1_prod3", 0.25, 0)]


def test_kernel_and_cpu_count(compare):
    assert pick(compare("box*")["platforms"], "host", "property", "value", "usual") == [
        ("box3", "kernel", "6.12.0", "6.1.0"),
        ("box3", "cpus", "8", "2"),
    ]


def test_two_hosts_get_their_differences_unranked_and_one_gets_a_hint(compare):
    report = compare("hog[45]")
    assert pick(report["hosts"], "outlier", "flags") == [(None, []), (None, [])]
    assert pick(report["findings"], "against", "summary") == [
        ("other host", "hog5 loses 15.0% to backup.sh, hog4 0.0%")
    ]
    assert "nothing to compare hog5 with" in compare("hog5")["warnings"][0]


def test_a_baseline(compare):
    report = compare("deploy*", "--baseline", f"{at(0)}..{at(30)}")
    assert (report["range"]["since"], report["range"]["baseline"]["until"]) == (at(30), at(30))
    assert pick(report["hosts"], "host", "outlier", "stolen_share", "usual_share") == [
        ("deploy-new", True, 0.31, 0.01),
        ("deploy1", True, 0.31, 0.01),
        ("deploy2", False, 0.01, 0.01),
    ]
    assert [row["summary"] for row in report["findings"]] == [
        "deploy-new loses 30.0% to backup.sh, against 0.0% in the baseline of other hosts",
        "deploy1 loses 30.0% to agent, against 0.0% in the baseline",
    ]
    assert pick(report["platforms"], "host", "value", "usual") == [("deploy2", "6.12.0", "6.1.0")]
    overlapping = compare("deploy*", "--baseline", f"{at(0)}..{at(30)}", "--since", at(10))
    assert "overlaps the range" in overlapping["warnings"][-1]


def test_groups_are_judged_within_and_between(compare):
    report = compare("rack*", "--group-by", "rack")
    assert [(row["host"], row["group"]) for row in report["hosts"] if row["outlier"]] == [("rack-c3", "c")]
    assert pick(report["groups"], "group", "hosts", "outliers", "outlier") == [
        ("b", 3, 0, True),
        ("a", 3, 0, False),
        ("c", 3, 1, False),
    ]


def test_a_large_fleet_says_that_it_sampled_and_top_changes_no_figure(compare):
    some, everything = compare("big*", "--top", 2), compare("big*", "--top", 0)
    assert some["findings"][0]["summary"] == "big-odd loses 30.0% to backup.sh, 24 other hosts nothing"
    assert (some["hosts"], some["findings"]) == (everything["hosts"][:2], everything["findings"])
    assert some["omitted"]["hosts"] == 39


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--comm", "dbb"], 1, "Did you mean 'db'"),
        (["--group-by", "row"], 1, "has the label 'row'"),
        (["--baseline", "soon"], 2, "not a time"),
        (["--baseline", "2h.."], 2, "has no end"),
        (["--baseline", "2020-01-01..2020-01-02"], 1, "Change --baseline"),
        (["--format", "html", "--table", "hosts"], 2, "has no tables"),
    ],
)
def test_mistakes(cli, options, status, message):
    result = cli("compare", "--host", "hog*", *options)
    assert result.status == status and message in result.err


@pytest.mark.browser
def test_the_heat_map(cli, tmp_path):
    path = tmp_path / "compare.html"
    path.write_text(cli("compare", "--host", "web*", "--comm", "db", "--format", "html").out, "utf-8")
    with chromium() as browser, opened(browser, path) as page:

        def read(row, step):
            strip = page.locator(".strip").nth(row)
            strip.hover(position={"x": strip.bounding_box()["width"] * (step + 0.5) / 6, "y": 5})
            return page.inner_text("#readout")

        assert "web3 loses 15.0% to </script><b>é\\x1b," in page.inner_text("#findings")
        assert page.locator(".odd .name").all_inner_texts() == ["web3"]
        assert read(0, 2) == "web3, 2026-03-01 03:00:20: 1.0% stolen, most from db"
        assert read(0, 3) == "web3, 2026-03-01 03:00:30: 31.0% stolen, most from db"
        assert read(3, 2) == "web4, 2026-03-01 03:00:20: not observed, or not runnable"
        assert "#dd4a2b 50%" in page.locator(".strip").first.get_attribute("style")
        assert page.inner_text("h1").endswith("stolen from db")
        read(0, 3)
        page.mouse.down()
        page.mouse.up()
        assert page.inner_text("#next").startswith(
            "stallscope why --host=web3 --comm=db --since=2026-03-01T03:00:30+00:00..2026-03-01T03:00:40"
        )
        widths = []
        for width in range(1000, 1201, 40):
            page.set_viewport_size({"width": width, "height": 800})
            box = page.locator(".strip").first.bounding_box()
            widths.append((box["width"], box["y"] - page.locator("#bar").bounding_box()["y"]))
        assert all(0 < b[0] - a[0] < 40 and a[1] == b[1] for a, b in pairwise(widths))
        page.fill("#filter", "B4")
        page.reload()
        assert page.locator(".name:visible").all_inner_texts() == ["web4"]
