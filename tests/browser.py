"""Opens a page in a headless browser. Tests that use it carry the marker `browser`.

with chromium() as browser, opened(browser, path) as page:
    page.click("text=fsync")
"""

import shutil
from contextlib import contextmanager
from urllib.parse import urljoin

import pytest


@contextmanager
def chromium():
    """Starting one takes seconds, so share it in a module's fixture. Only one can be open at a time."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs chromium on PATH")
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=[only_loopback])
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def opened(browser, place, width=1280, height=800, statuses=(), **options):
    """A file or a server's address. The test fails if the page raises, logs an error other than one of these
    HTTP statuses, opens a dialog, or asks for anything from elsewhere.
    """
    is_file, faults = not isinstance(place, str), []
    address = place.resolve().as_uri() if is_file else place
    own = address if is_file else urljoin(address, "/")

    def note_request(request):
        if not request.url.startswith((own, "data:", "blob:")):
            faults.append(f"asked for {request.url}")

    def note_message(message):
        if message.type == "error" and not any(f"status of {status}" in message.text for status in statuses):
            faults.append(message.text)

    def note_dialog(dialog):
        faults.append(f"opened a dialog: {dialog.message}")
        dialog.dismiss()

    with browser.new_context(
        viewport={"width": width, "height": height}, offline=is_file, **options
    ) as context:
        context.set_default_timeout(300_000)  # a busy machine can take over the default 30 s to load a page
        page = context.new_page()
        page.on("request", note_request)
        page.on("dialog", note_dialog)
        page.on("pageerror", lambda error: faults.append(f"raised {error}"))
        page.on("console", note_message)
        page.goto(address)
        yield page
    assert not faults, faults
