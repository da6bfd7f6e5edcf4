"""The report in a browser. Requires playwright, and Chromium or Chrome on PATH."""

import shutil

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    executables = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, executables)), None)):
        pytest.skip("there is no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.mark.parametrize("width", [1280, 360])
def test_report_escapes_names_and_fits_viewport(browser, report_path, width):
    # Bypass the Content Security Policy, so that only the escaping is tested.
    page = browser.new_page(viewport={"width": width, "height": 800}, bypass_csp=True, offline=True)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report_path.as_uri())

    assert page.locator("script").count() == 0
    assert page.title() == "Analysis of </title>y"
    assert ", <script>, " in page.locator("#data").inner_text()
    assert "arm: <script> / " in page.locator("#effects").inner_text()
    assert page.locator("#recommendation h2").bounding_box()["y"] < 400
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    assert [url for url in requests if not url.startswith("data:")] == [report_path.as_uri()]
