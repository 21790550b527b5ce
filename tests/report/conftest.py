import json
import re
import shutil

import pytest

_QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
_QUIET += ["--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=_QUIET)


class Visit:
    """A file open in the browser, with no network, and whatever it complained of or asked for."""

    def __init__(self, browser, path, width=1280, view=""):
        self.troubles, address = [], path.resolve().as_uri()
        self.page = page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        page.on("console", lambda message: message.type == "error" and self.troubles.append(message.text))
        page.on("pageerror", self.troubles.append)
        page.on("dialog", self.troubles.append)
        page.on("request", lambda request: self._asked(request.url, address))
        page.goto(address + view)

    def _asked(self, url, address):
        if url.partition("#")[0] != address and not url.startswith("data:"):
            self.troubles.append(url)

    def end(self):
        self.page.close()
        assert self.troubles == []


def _visiting(browser):
    visits = []

    def visit(path, **options):
        visits.append(Visit(browser, path, **options))
        return visits[-1].page

    yield visit
    for each in visits:
        each.end()


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if the page raises an error or makes a request."""
    yield from _visiting(browser)


@pytest.fixture(scope="module")
def long_visit(browser):
    yield from _visiting(browser)


@pytest.fixture
def point_at():
    """Moves the mouse to a place in a chart's picture, and returns what the chart then tells."""

    def point(page, chart, x, y):
        picture = page.locator(f"#{chart} svg")
        picture.scroll_into_view_if_needed()
        box = picture.bounding_box()
        scale = box["width"] / picture.evaluate("(svg) => svg.viewBox.baseVal.width")
        page.mouse.move(box["x"] + x * scale, box["y"] + y * scale)
        return page.inner_text(f"#{chart} .tip").splitlines()

    return point


@pytest.fixture
def embedded():
    """The data of a page, without a browser."""
    return lambda path, name: json.loads(re.search(f'id="{name}-data">(.*?)</script>', path.read_text())[1])
