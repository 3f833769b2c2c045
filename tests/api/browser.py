"""Fixtures for the tests that drive Chromium. Test modules import them by name."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM_FLAGS = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
expect.set_options(timeout=20_000)


# Playwright runs an event loop, so with session scope it would break later calls of asyncio.run.
@pytest.fixture(scope="module", name="browser")
def launch_browser():
    executable = shutil.which("chromium")
    assert executable, "This test needs chromium, which `make test` installs."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@pytest.fixture(name="page")
def open_page(browser):
    """Yield a page, and fail the test if it throws or requests anything from another host."""
    page, errors = browser.new_page(), []

    def block_request(route):
        errors.append(f"Request to another host: {route.request.url}")
        route.abort()

    page.on("pageerror", lambda error: errors.append(error))
    page.route(lambda url: not url.startswith("http://127.0.0.1:"), block_request)
    yield page
    page.unroute_all(behavior="ignoreErrors")
    page.close()
    assert not errors
