"""The page in real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.smoke

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture
def page():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "this test needs Chromium on PATH: apt install chromium"
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET).new_page()


def test_a_thousand_tables_and_a_hostile_name(scene, console, page):
    asked, errors = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(console.url)
    first = page.locator("main .card").first
    expect(first).to_contain_text("<img src=x")
    expect(first).to_contain_text("Fix: mend it")
    expect(page.locator("#tables tr")).to_have_count(50)
    expect(page.locator("#lag path")).to_have_count(2)
    assert page.locator("img").count() == 0

    page.get_by_role("button", name="held 1").click()
    expect(page.locator("#tables tr")).to_have_count(1)
    page.get_by_role("button", name="all 1,000").click()
    page.get_by_label("Find a table").fill("T099")
    expect(page.locator("#tables tr")).to_have_count(10)

    backgrounds = set()
    page.set_viewport_size({"width": 360, "height": 740})
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert len(backgrounds) == 2 and not errors and all(url.startswith(console.url) for url in asked)

    scene.written["warehouse"].clear()
    scene.post()
    expect(page.get_by_role("status")).to_have_text("Every table is live")
    console.close()
    expect(page.get_by_role("status")).to_have_text("State unknown")
