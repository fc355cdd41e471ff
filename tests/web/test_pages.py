"""The pages, in real browsers."""

import re

import pytest

from tests.analysis.stacks.conftest import HOSTILE
from tests.browser import chromium, opened
from tests.web import walks

pytestmark = pytest.mark.browser

SHOWN = HOSTILE.partition("\n")[0]
PAGES = {
    "": "#incidents, .strip[style]",
    "?host=Web1&by=service": ".strip[style]",
    "why?host=Web1&pid=102": "#chain",
    "timeline?host=shop": "body[data-ready]",
    "stacks?host=db1": ".frame",
    "rds?matrix=true": "td.shade-5",
    "rds?stalls=true": "td a[href*=peer]",
    "thieves?host=shop": "td a",
    "sql?query=SELECT+comm+FROM+stalls": "td",
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.mark.parametrize("walk", [walks.by_clicks, walks.by_keyboard])
def test_from_the_first_page_to_the_culprits_stack(browser, site, walk):
    with opened(browser, site.address) as page:
        assert page.url == site.base
        assert walk(page, "backup") == ["nanosleep", "copy_everything", "main"]


def test_every_page_fits_a_phone_shows_its_command_and_keeps_names_as_text(browser, site):
    with opened(browser, site.address, width=390) as page:
        assert SHOWN in page.inner_text("#incidents")
        for address, content in PAGES.items():
            page.goto(site.base + address)
            page.wait_for_selector(content)
            assert page.evaluate("document.documentElement.scrollWidth") == 390, address
            assert (
                page.inner_text(".asked code").startswith("stallscope ") and not page.locator("img").count()
            )


def test_figures_lead_to_what_explains_them_and_back_returns(browser, site):
    with opened(browser, site.address) as page:
        page.fill("#filter", "web")
        assert page.locator(".name:visible").all_inner_texts() == ["Web1"]
        strip = page.locator(".strip:visible")
        strip.focus()
        assert page.inner_text("#readout").endswith(
            f"03:01:10: 0.0% stolen, {SHOWN}\\u{{a}}\\u{{1b}}[31m stalled for 2.00s"
        )
        for _ in range(5):
            page.keyboard.press("ArrowLeft")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert "held by backup" in page.inner_text("h1") and "--comm orders" in page.inner_text(".asked code")
        page.go_back()
        assert page.input_value("#filter") == "web" and page.locator(".strip:visible").count() == 1

        page.click(".name >> text=Web1")
        page.click(".name >> text=orders")
        assert page.inner_text("h1") == "Incidents of orders on Web1"
        page.fill("[name=comm]", "")
        page.fill("[name=host]", "rds1")
        with page.expect_navigation():
            page.click("text=Show")
        assert re.fullmatch(r"\?since=[^&]+&host=rds1", page.url.removeprefix(site.base))
        page.click("#incidents h2 a")
        page.click("text=Explain it")
        page.click("#related >> text=Matrix")
        page.click("td.shade-5 a")
        assert "--peer 10.0.0.2" in page.inner_text(".asked code")


def test_a_link_asks_for_the_token_and_then_goes_on(browser, site):
    with opened(browser, f"{site.base}why?host=Web1&pid=101", statuses=[401]) as page:
        page.fill("[name=token]", site.token)
        page.press("[name=token]", "Enter")
        assert "backup" in page.inner_text("#verdict")
        page.wait_for_url(f"{site.base}why?host=Web1&pid=101")
