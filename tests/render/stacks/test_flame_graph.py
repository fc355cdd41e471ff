from contextlib import contextmanager

import pytest

from tests.browser import chromium, opened

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def graph(cli, browser, tmp_path):
    @contextmanager
    def graph(*options):
        (tmp_path / "stacks.html").write_text(cli("stacks", "--format", "html", *options).out)
        with opened(browser, tmp_path / "stacks.html") as page:
            yield page

    return graph


def frame(page, name):
    return page.get_by_role("button", name=name, exact=True).first


def share(page, name):
    return pytest.approx(
        frame(page, name).bounding_box()["width"] / frame(page, "all").bounding_box()["width"], 0.01
    )


def test_widths_zoom_and_search(graph):
    with graph() as page:
        assert share(page, "down_write") == 1.6 / 5
        assert "rate cap" in page.inner_text("#warnings")

        frame(page, "ext4_file_write_iter").click()
        assert share(page, "down_write") == 1 and not frame(page, "io_schedule").count()
        frame(page, "down_write").hover()
        assert (
            "1.60s off the CPU, 100 switches, 100.0% of ext4_file_write_iter, 32.0% of all"
            in page.inner_text("#details")
        )
        assert page.locator("#legend button").all_inner_texts() == ["inode lock 100.0%"]
        page.keyboard.press("Escape")

        page.keyboard.press("/")
        page.keyboard.type("^(io_|down")  # not yet a regular expression
        assert page.inner_text("#matched") == "Matched 0.0%"
        page.keyboard.type(")")
        assert page.inner_text("#matched") == "Matched 94.0%" and page.locator(".match").count() == 3

        page.select_option("#weight", "count")
        assert share(page, "down_write") == 100 / 111
        page.check("#inverted")
        assert frame(page, "__schedule").bounding_box()["y"] < frame(page, "down_write").bounding_box()["y"]
        page.click("#legend >> text=block I/O")
        assert share(page, "io_schedule") == 1


def test_names_stay_text(graph):
    with graph("--syscall", "fsync") as page:
        assert page.locator(".frame").last.inner_text().startswith("</script><img src=x")
        assert not page.locator("img").count()


def test_an_empty_graph_says_so(graph):
    with graph("--syscall", "sendmsg") as page:
        assert "No thread left the CPU" in page.inner_text("#graph")
        assert "--stacks default,sendmsg" in page.inner_text("#warnings")


def test_a_program_can_be_found_by_its_name_and_back_restores_the_controls(graph):
    with graph() as page:
        assert share(page, "db") == 4.9 / 5
        page.fill("#search", "^db$")
        assert page.inner_text("#matched") == "Matched 98.0%"
        page.select_option("#weight", "count")
        frame(page, "db").click()
        assert page.inner_text("#matched") == "Matched 100.0%"
        page.uncheck("#owned")
        page.reload()
        assert not page.is_checked("#owned") and not frame(page, "db").count()
        for _ in range(3):
            page.go_back()
        assert page.input_value("#weight") == "time" and page.is_checked("#owned")
        assert page.is_disabled("#reset") and share(page, "db") == 4.9 / 5
