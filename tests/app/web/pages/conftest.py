import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.backends import lacking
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
def page(browser, site):
    """A tab whose user has typed the key. It must load nothing from elsewhere, nor be blocked."""
    credentials = {"username": "", "password": site.key}
    with browser.new_context(base_url=site.url, http_credentials=credentials) as context:
        page, urls, messages = context.new_page(), [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        yield page
    assert [url for url in urls if not url.startswith(site.url)] == []
    assert [text for text in messages if "Content Security Policy" in text] == []
