"""The HTML page in Chromium. `page.chart` in it is asked only where things are; the mouse does the rest."""

import re
from contextlib import contextmanager
from functools import cache

import pytest

from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.timeline.report import REPORT
from stallscope.common.text import plain
from stallscope.render.output import write_as
from stallscope.render.page import Page
from stallscope.render.timeline import RENDERER
from stallscope.schemas.rows import printable
from tests.analysis.synthetic import MS
from tests.analysis.timeline.scenes import HOSTILE, Scene
from tests.browser import chromium, opened
from tests.collector.core.script import NET_RX

pytestmark = pytest.mark.browser


class Viewer:
    def __init__(self, page):
        self.page = page

    def point(self, track, ms, down=13):
        """Where in the window the first track of this name is at this time."""
        return self.page.evaluate(
            """([name, time, down]) => {
                const { chart } = page, { left, top } = chart.canvas.getBoundingClientRect();
                const track = chart.tracks.all.find((track) => track.name === name);
                return [left + chart.x(time), top + chart.y(track) + down];
            }""",
            [track, ms * MS, down],
        )

    def click(self, *place):
        self.page.mouse.click(*self.point(*place))

    def hover(self, *place):
        self.page.mouse.move(*self.point(*place))
        return self.page.inner_text("#tooltip") if self.page.is_visible("#tooltip") else ""

    def colour(self, *place):
        """The name of the colour that is drawn there."""
        return self.page.evaluate(
            """([x, y]) => {
                const { chart } = page, { left, top } = chart.canvas.getBoundingClientRect();
                chart.draw();
                const bytes = [...chart.pen.getImageData(x - left, y - top, 1, 1).data.slice(0, 3)];
                const drawn = "#" + bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("");
                return Object.keys(chart.colours).find((name) => chart.colours[name] === drawn);
            }""",
            self.point(*place),
        )

    def entries(self, section):
        return [text.split("\n") for text in self.page.locator(f"#{section} .entry").all_inner_texts()]

    def title(self):
        return self.page.inner_text("#panel h2")

    def view(self):
        return [time / MS for time in self.page.evaluate("[page.chart.from, page.chart.to]")]

    def threads(self):
        return self.page.evaluate(
            "page.chart.tracks.all.filter((l) => l.owner?.intervals).map((l) => l.name)"
        )


@pytest.fixture(scope="module")
def viewing(store, tmp_path_factory):
    @cache
    def written(hosts, comms):
        path = tmp_path_factory.mktemp("page") / "timeline.html"
        result = REPORT.run(store, REPORT.request(Selection(hosts=hosts, comms=comms, top=0), "html"))
        with path.open("w") as stream:
            write_as(result, RENDERER, "html", Page(result, stream))
        return path

    with chromium() as browser:

        @contextmanager
        def viewer(*hosts, comms=(), width=1280, height=1000):
            with opened(browser, written(hosts, comms), width, height) as page:
                page.wait_for_selector("body[data-ready]")
                yield Viewer(page)

        yield viewer


def test_states_have_their_colours_and_everything_its_tooltip(viewing):
    with viewing("shop") as viewer:
        places = [("hog", 40), ("api", 25), ("wal", 60), ("api", 70, 20), ("hog", 40, 2), ("CPU 0", 15.5, 30)]
        assert [viewer.colour(*place) for place in places] == [
            "run",
            "wait",
            "blocked",
            "sleep",
            "lent",
            "irq",
        ]
        assert "journal" in viewer.hover("wal", 60) and "fsync" in viewer.hover("wal", 60)
        assert "Lender\napi 10" in viewer.hover("hog", 40, 2)
        assert "irq local_timer, 1.00 ms" in viewer.hover("CPU 0", 15.5, 30)
        assert "flush" in viewer.hover("wal", 95, 28)
        assert "3 running or waiting" in viewer.hover("Runnable, all CPUs", 11)
        assert "500 a second" in viewer.hover("10.0.0.1 > 10.0.0.2 tos 0 ib", 10)
        assert "its process exited" in viewer.hover("child", 54)
        assert "Ran at least 52.0 ms" in viewer.hover("hog", 20)
        assert viewer.hover("CPU 1", 70) == ""


def test_a_wait_shows_who_held_the_cpu_and_leads_to_its_waker(viewing):
    with viewing("shop", comms=("api",)) as viewer:
        assert viewer.threads() == ["api"]
        viewer.click("api", 20)
        assert viewer.title() == "Waited 22.0 ms"
        assert viewer.entries("holders") == [
            ["hog 20", "19.0 ms"],
            ["an idle CPU, waking up", "2.00 ms"],
            ["irq local_timer", "1.00 ms"],
        ]
        viewer.page.click("#waker button")
        assert (viewer.title(), viewer.threads()) == ("Ran 5.00 ms", ["wal", "api"])
        assert viewer.entries("woken") == [["api 10", "22.0 ms"]]
        viewer.page.keyboard.press("ArrowLeft")
        viewer.page.click("#waker button")
        assert viewer.title() == "irq irq36, 2.00 ms"
        viewer.page.click("#panel >> text=Back")
        viewer.page.wait_for_selector("#panel h2:has-text('Waited 2.00 ms')")


def test_zoom_pan_and_search(viewing):
    with viewing("shop") as viewer:
        mouse, keyboard = viewer.page.mouse, viewer.page.keyboard
        x, y = viewer.point("api", 25)
        mouse.move(x, y)
        mouse.wheel(0, -300)
        viewer.page.wait_for_selector("#view:has-text('36.8 ms')")
        assert viewer.point("api", 25)[0] == pytest.approx(x, abs=2)

        start, end = viewer.view()
        mouse.down()
        mouse.move(*viewer.point("api", 20))
        mouse.up()
        assert viewer.view() == pytest.approx([start + 5, end + 5], abs=0.1)

        keyboard.press("0")
        keyboard.down("Shift")
        mouse.move(*viewer.point("api", 40))
        mouse.down()
        mouse.move(*viewer.point("api", 60))
        mouse.up()
        keyboard.up("Shift")
        assert viewer.view() == pytest.approx([40, 60], abs=0.2)

        viewer.page.wait_for_url(re.compile(r"#[34]\d{7}-[56]\d{7}$"))
        assert [name for name, _ in viewer.entries("waits")] == ["hog 20", "child 30"]
        viewer.page.reload()
        viewer.page.wait_for_selector("body[data-ready]")
        assert viewer.view() == pytest.approx([40, 60], abs=0.2)

        viewer.page.fill("#search", "10")
        assert viewer.threads() == ["wal", "api"]
        keyboard.press("Enter")
        assert viewer.title() == "Waited 22.0 ms"


def test_hosts_share_an_axis_and_what_is_missing_is_drawn_as_missing(viewing):
    with viewing("captured", "lossy") as viewer:
        assert "2 hosts" in viewer.page.inner_text("#range")
        assert "No detail for 40.0 ms" in viewer.hover("hog", 60)
        assert viewer.colour("hog", 60) in ("band", "gap")
        assert "captured for 40.0ms" in viewer.page.inner_text("#panel")
        viewer.click("captured", 50)  # folds it
        assert viewer.colour("CPU 0", 9.9) == "unknown"
        assert "Not known for 8.00 ms" in viewer.hover("CPU 0", 6)


def test_spans_narrower_than_a_pixel_keep_their_share(store, viewing):
    scene = Scene(cpus=1)
    scene.start(0.001, 0, 1, "greedy")
    scene.thread(2, "starved")
    scene.wake(0.001, 0, 2, new=True)
    for turn in range(2000):
        scene.switch(turn / 200 + 0.004, 0, 1, 2)
        scene.switch(turn / 200 + 0.005, 0, 2, 1)
    store.insert(scene.batches("dense", 10))
    with viewing("dense") as viewer:
        for name, share in (("greedy", 0.8), ("starved", 0.2)):
            column = [viewer.colour(name, 5, down) for down in range(5, 21)]
            assert set(column) == {"run", "wait"}
            assert column.count("run") / 16 == pytest.approx(share, abs=0.12)


def test_hostile_names_stay_text(viewing):
    names = [plain(printable(name)) for name in HOSTILE]
    with viewing("hostile*") as viewer:
        assert sorted(viewer.threads()) == sorted(names)
        assert viewer.page.title().startswith("hostile</title><i>")
        for index, name in enumerate(names):
            viewer.click(name, 2 + 3 * index)
            assert f"{name} {100 + index}" in viewer.page.inner_text("#panel")
            assert f"{name} {100 + index}" in viewer.hover(name, 2.5 + 3 * index)
            assert viewer.page.locator("b, i, aside script").count() == 0


def test_the_panel_has_the_user_stacks_of_blocks_and_of_stall_records(viewing):
    with viewing("shop") as viewer:

        def stacks(*place):
            viewer.click(*place)
            return viewer.page.locator("#panel pre").all_inner_texts()

        assert stacks("wal", 60) == ["jbd2_wait\ndo_fsync", "fsync\nflush_log"]
        assert stacks("api", 70, 20) == ["lock\ncheckout"]
        assert stacks("hog", 80) == ["crunch"] and "sampled" in viewer.page.inner_text("#panel")
        assert stacks("api", 25) == []


def test_the_address_holds_the_selection_the_search_and_the_scroll_and_back_steps_through_them(viewing):
    with viewing("shop", height=300) as viewer:
        page = viewer.page
        page.fill("#search", "thread:api")
        page.click("#waits button")
        page.click("#holders button")
        assert (viewer.title(), page.input_value("#search")) == ("Ran at least 52.0 ms", "thread:api")
        assert page.evaluate("page.chart.tracks.listed.length") == 1 and viewer.threads() == ["hog", "api"]
        assert page.evaluate("document.activeElement.id") == "panel"
        page.wait_for_url(re.compile("item=.*scroll="))
        scrolled = page.evaluate("page.chart.scroller.scrollTop")
        page.reload()
        page.wait_for_selector("body[data-ready]")
        assert (viewer.title(), viewer.threads()) == ("Ran at least 52.0 ms", ["hog", "api"])
        assert page.evaluate("page.chart.scroller.scrollTop") == scrolled
        page.go_back()
        assert (viewer.title(), viewer.threads()) == ("Waited 22.0 ms", ["api"])
        page.focus("#search")
        page.keyboard.press("Escape")
        assert (page.input_value("#search"), len(viewer.threads())) == ("", 4)


def test_hosts_go_by_how_much_they_stalled_and_match_only_when_asked_for(viewing):
    with viewing("captured", "lossy", "shop") as viewer:
        hosts = (
            "page.chart.tracks.all.filter((track) => track.group === track.host).map((track) => track.name)"
        )
        assert viewer.page.evaluate(hosts) == ["shop", "captured", "lossy"]
        for search, threads in {
            "lossy": [],
            "host:lossy g": ["ghost"],
            "host:shop process:api": ["wal", "api"],
        }.items():
            viewer.page.fill("#search", search)
            assert viewer.threads() == threads


def test_a_narrow_panel_begins_with_the_answer_and_has_every_holder_and_a_late_waker(store, viewing):
    scene = Scene()
    for tid in range(1, 17):
        scene.found(tid, f"t{tid}", "running" if tid == 1 else "S")
    scene.interrupt(0.5, 0.9, 1, NET_RX)
    scene.wake(1, 0, 16, interrupt=NET_RX)  # it lands on the other CPU once the softirq has ended
    for tid in range(2, 17):
        if tid < 16:
            scene.wake(tid - 0.001, 0, tid, by=tid - 1)
        scene.switch(tid, 0, tid - 1, tid, "S")
    store.insert(scene.batches("crowded", 20))
    with viewing("crowded", width=800, height=600) as viewer:
        page = viewer.page
        page.click("#waits button")
        first, panel = (page.locator(each).first.bounding_box() for each in ("#holders .entry", "#panel"))
        assert first["y"] + first["height"] < panel["y"] + panel["height"] / 2
        assert page.inner_text("#holders summary").split() == ["and", "3", "more", "3.00", "ms"]
        page.click("#holders summary")
        assert len(viewer.entries("holders")) == 15
        page.click("#waker button")
        assert viewer.title().startswith("softirq NET_RX")
