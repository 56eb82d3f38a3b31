import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.support.backends import lacking
from tests.support.pages import skip_plots
from tests.support.server import Server

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with Server(folder, GMM_API_KEY="full", GMM_SCORE_KEY="weak") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        lacking("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def open_tab(browser):
    """Opens tabs whose user has typed the key. None may load from elsewhere, or be blocked."""
    strangers, messages = [], []

    def open_tab(url, key="full"):
        credentials = {"username": "", "password": key}
        context = stack.enter_context(
            browser.new_context(base_url=url, http_credentials=credentials)
        )
        page = context.new_page()
        page.on(
            "request",
            lambda sent: sent.url.startswith((url, "blob:")) or strangers.append(sent.url),
        )
        page.on("console", lambda message: messages.append(message.text))
        return page

    with ExitStack() as stack:
        yield open_tab
    assert strangers == []
    assert [text for text in messages if "Content Security Policy" in text] == []


@pytest.fixture
def page(open_tab, site):
    return skip_plots(open_tab(site.url))
