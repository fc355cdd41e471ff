"""The HTML page in Chromium. `page.chart` in it is asked only where things are; the mouse does the rest."""

import re
from contextlib import contextmanager
from functools import cache

import pytest

from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.timeline.build import read_timeline
from stallscope.common.text import plain
from stallscope.render.timeline.html import write_html
from stallscope.schemas.rows import printable
from tests.analysis.synthetic import MS
from tests.analysis.timeline.scenes import HOSTILE, Scene
from tests.browser import chromium, opened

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
        with path.open("wb") as stream:
            write_html(read_timeline(store, Selection(hosts=hosts, comms=comms, top=0)), stream)
        return path

    with chromium() as browser:

        @contextmanager
        def viewer(*hosts, comms=()):
            with opened(browser, written(hosts, comms), height=1000) as page:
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
        assert viewer.title() == "Waited 2.00 ms"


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
