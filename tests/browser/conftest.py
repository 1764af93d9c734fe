import re

import pytest
from playwright.sync_api import expect

from scripts.browser import open_comfyui, running_browser
from scripts.canvas_driver import Canvas

# The frontend's own complaints: it may not reach the internet, and it asks for things that this server lacks.
HOST_NOISE = re.compile(
    r"Content Security Policy|ERR_NAME_NOT_RESOLVED|JobsApiError"
    r"|/api/(jobs|userdata|default_workflow)|/user\.css|/templates/index"
)

expect.set_options(timeout=60_000)


# Not for the whole run: Playwright keeps an event loop going, and other tests start their own.
@pytest.fixture(scope="module")
def page(server):
    with running_browser() as browser:
        yield open_comfyui(browser, server.url)


@pytest.fixture(scope="module", params=["classic", "vue"])
def renderer(request, page):
    Canvas(page).setting("Comfy.VueNodes.Enabled", request.param == "vue")
    return request.param


@pytest.fixture
def canvas(page):
    """Fails the test if the page throws or logs an error."""
    errors = []
    listeners = {
        "pageerror": lambda error: errors.append(error.stack),
        "console": lambda line: line.type == "error" and errors.append(f"{line.text} {line.location['url']}"),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    yield Canvas(page)
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert [error for error in errors if not HOST_NOISE.search(error)] == []
