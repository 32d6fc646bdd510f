import pytest
from playwright.sync_api import expect, sync_playwright

from support import agents
from support.site import Site

expect.set_options(timeout=30_000)


# Playwright keeps an event loop running in this thread, so it must not outlast a module.
@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    scratch = str(tmp_path_factory.mktemp("chromium"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=agents.required("chromium"),
            env={"PATH": "/usr/bin:/bin", "HOME": scratch},
        )
        yield browser
        browser.close()


@pytest.fixture
def tabs(chromium):
    """One browser window. A script's error, or a breach of the security policy, fails the test."""
    faults = []

    def note(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    context = chromium.new_context()
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", note)
    yield context
    context.close()
    assert faults == []


@pytest.fixture
def page(tabs):
    return tabs.new_page()


@pytest.fixture
def serve():
    sites = []

    def start(*flags):
        sites.append(Site.start(*flags))
        return sites[-1]

    yield start
    for site in sites:
        site.close()
