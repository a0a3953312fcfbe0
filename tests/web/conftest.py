"""A real browser, which fails the test on a console error, a stray dialog or an outside request."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import program

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """`page.problems` must be empty at the end."""
    with browser.new_context(timezone_id="Asia/Tokyo") as context:
        page = context.new_page()
        page.problems = problems = []

        def check(route):
            url = urlsplit(route.request.url)
            if url.scheme == "file" or url.hostname == "127.0.0.1":
                return route.continue_()
            problems.append(url.geturl())
            route.abort()

        def answer(dialog):
            if dialog.type != "confirm":
                problems.append(dialog.message)
            dialog.accept()

        context.route("**/*", check)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", answer)
        yield page
    assert problems == []
