"""The pages in Debian's Firefox, which Playwright cannot drive."""

import shutil

import pytest

from tests.transport.servers import free_port
from tests.web.test_pages import PAGES

pytestmark = [pytest.mark.browser, pytest.mark.filterwarnings("ignore:.telnetlib. is deprecated")]


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    program = shutil.which("firefox-esr") or pytest.skip("needs firefox-esr on PATH")
    monkeypatch.setenv("HOME", str(tmp_path))
    browser = pytest.importorskip("marionette_driver.marionette").Marionette(
        bin=program,
        port=free_port(),
        headless=True,
        prefs={"network.dns.disabled": True, "network.proxy.type": 0},
        gecko_log=str(tmp_path / "firefox.log"),
        startup_timeout=300,
    )
    try:
        browser.start_session()
        browser.timeout.implicit = 300  # a search waits for its element
        yield browser
    finally:
        browser.cleanup()


def test_the_pages_work(firefox, site):
    def find(target, by="css selector"):
        return firefox.find_element(by, target)

    firefox.navigate(site.address)
    find("//*[@id='incidents']//h2/a[contains(., 'backup')]", "xpath").click()
    find("The culprit's stack", "link text").click()
    assert "copy_everything" in find(".stack.culprit:target").text

    for address, content in PAGES.items():
        firefox.navigate(site.base + address)
        assert find(content).is_displayed(), address

    firefox.navigate(f"{site.base}timeline?host=shop")
    find("#waits button").click()
    assert "hog 20" in find("#panel").text
