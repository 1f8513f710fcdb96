from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.browser.visits import Visit
from tests.browsers import PROGRAM, chromium

expect.set_options(timeout=120_000)


# Playwright keeps an event loop running, under which no other test could start one.
@pytest.fixture(scope="module")
def browser():
    if PROGRAM is None:
        pytest.skip("needs Chromium on the PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens an address in a new browser profile. The test fails on an error in its console or a request elsewhere."""
    with ExitStack() as stack:
        yield lambda url, **options: stack.enter_context(Visit(browser, url, **options))
