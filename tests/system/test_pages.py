"""The pages in a real browser."""

import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from kscm_dask.images import scenes

MARKUP = '<b>côte&amp;"山'
PAGES = ("evaluation", "audit", "similar", "explanation")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    scenes.write_set(folder)
    for split in ("train", "test"):
        (folder / split / "coast").rename(folder / split / MARKUP)
    # A city among the coasts: a sure mistake, a leak and a picture with two labels.
    shutil.copy(folder / "train/city/city-train-00.png", folder / "test" / MARKUP / "<i>stray.png")
    asked, small = f"test/{MARKUP}/coast-test-00.png", ["--side", "96", "--states", "4", "--gaussians", "4"]
    for command in (
        ["train", "train", "-o", "model.kscm", *small],
        ["evaluate", "test", "--model", "model.kscm", "--report", "evaluation.html"],
        ["audit", "train", "--test", "test", "--report", "audit.html", *small],
        ["similar", "model.kscm", asked, "--report", "similar.html"],
        ["explain", "model.kscm", asked, "-o", "explanation.html"],
    ):
        subprocess.run([sys.executable, "-m", "kscm_cli", *command, "--workers", "1"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole_by_itself_and_keeps_names_as_text(name, folder, browser):
    page, requests, messages = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))  # where blocked requests show
    page.goto(url := (folder / f"{name}.html").as_uri())
    assert [each for each in requests if not each.startswith("data:")] == [url]
    assert messages == []
    assert MARKUP in page.inner_text("main")
    assert page.locator("b, i, script, .gone").count() == 0
    assert page.evaluate("document.images.length > 5 && [...document.images].every(i => i.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_confusion_cell_opens_its_thumbnails(folder, browser):
    page = browser.new_page(offline=True)
    page.goto((folder / "evaluation.html").as_uri())
    pictures = page.locator("#confusion img:visible")
    expect(pictures).to_have_count(0)
    row = page.locator(".matrix tr").filter(has=page.get_by_role("rowheader", name=MARKUP))
    row.locator("td").nth(1).get_by_role("button").click()
    expect(pictures).to_have_count(1)
    expect(page.locator(":popover-open h3")).to_have_text(f"{MARKUP}, taken for city")
    expect(page.locator(":popover-open figcaption")).to_contain_text("<i>stray.png")
    page.get_by_role("button", name="Close").click()
    expect(pictures).to_have_count(0)
    (diagonal := row.locator("button.right")).click()
    expect(pictures).to_have_count(int(diagonal.inner_text()))


def test_a_picture_enlarges_and_shows_its_path(folder, browser):
    page = browser.new_page(offline=True)
    page.goto((folder / "similar.html").as_uri())
    card = page.locator(".card").first
    expect(card.locator("code")).to_be_hidden()
    card.click()
    expect(card.locator("code")).to_have_text(f"test/{MARKUP}/coast-test-00.png", use_inner_text=True)
    assert card.locator("img").bounding_box()["width"] > 300


def test_nothing_scrolls_in_print_and_the_theme_follows_the_screen(folder, browser):
    page = browser.new_page(offline=True, color_scheme="dark")
    page.goto((folder / "evaluation.html").as_uri())
    overflows = "[...document.querySelectorAll('main *')].filter(e => getComputedStyle(e).overflowY == 'auto'"
    scrolling = f"{overflows} && e.checkVisibility()).length"
    background = "getComputedStyle(document.body).backgroundColor"
    assert (page.evaluate(scrolling) > 0, page.evaluate(background)) == (True, "rgb(20, 24, 31)")
    page.emulate_media(media="print")
    assert (page.evaluate(scrolling), page.evaluate(background)) == (0, "rgb(255, 255, 255)")
