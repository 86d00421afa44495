import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "Chromium must be on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """At a phone's width. Any script error, or request to another host, fails the test."""
    context, faults = browser.new_context(viewport={"width": 375, "height": 700}), []
    page = context.new_page()
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda r: r.url.startswith(("http://127.0.0.1", "data:", "blob:")) or faults.append(r.url)
    )
    yield page
    context.close()
    assert faults == []
