"""Opens a self-contained HTML file in headless Chromium. Tests that use it carry the marker `browser`.

with chromium() as browser, opened(browser, path) as page:
    page.click("text=fsync")
"""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def chromium():
    """Starting one takes seconds, so share it in a module's fixture. Only one can be open at a time."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def opened(browser, path, width=1280, height=800, **options):
    """The page. It fails the test if it raises, logs an error, opens a dialog or asks for another file."""
    address, faults = path.resolve().as_uri(), []

    def note_request(request):
        if request.url.partition("#")[0] != address and not request.url.startswith(("data:", "blob:")):
            faults.append(f"asked for {request.url}")

    def note_dialog(dialog):
        faults.append(f"opened a dialog: {dialog.message}")
        dialog.dismiss()

    with browser.new_context(viewport={"width": width, "height": height}, offline=True, **options) as context:
        context.set_default_timeout(300_000)  # a busy machine can take over the default 30 s to load a page
        page = context.new_page()
        page.on("request", note_request)
        page.on("dialog", note_dialog)
        page.on("pageerror", lambda error: faults.append(f"raised {error}"))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.goto(address)
        yield page
    assert not faults, faults
