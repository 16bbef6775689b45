"""The pages in Chromium and in Firefox."""

import shutil

import numpy as np
import pytest

from kscm_dask import KSCMClassifier, audit, evaluate
from kscm_dask.api.similar import similar
from tests.integration.test_reports import made_up
from tests.runs import SMALL, draw_set
from tests.system import browsers

MARKUP = '<b>côte&amp;"山'
PAGES = ("evaluation", "many", "audit", "similar", "explanation")
NAMES = [
    *(f"adenocarcinoma_of_the_lung_grade_{grade}_stained" for grade in "123"),
    "山と湖の風景写真",
    "Dampfschifffahrtsgesellschaft",
    *(f"class {number}" for number in range(45)),
]
LEAKS = 32
NARROW, A4 = 600, 718  # pixels; a sheet has margins of a centimetre


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = draw_set(tmp_path_factory.mktemp("pages"))
    for split in ("train", "test"):
        (folder / split / "coast").rename(folder / split / MARKUP)
    # A city among the coasts: a sure mistake, a leak and a picture with two labels.
    shutil.copy(folder / "train/city/0.png", folder / "test" / MARKUP / "<i>stray.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        model, asked = KSCMClassifier(**SMALL).fit("train"), f"test/{MARKUP}/0.png"
        (evaluation := evaluate("test", model=model)).save_html("evaluation.html")
        audit("train", test="test", **SMALL).save_html("audit.html")
        similar(model.model_, asked, 5).save_html("similar.html")
        model.explain(asked).save_html("explanation.html")
    pairs = np.random.default_rng(0).choice([*NAMES[3:]], (150, 2)).tolist() + [[name] * 2 for name in NAMES]
    made_up(evaluation, pairs, LEAKS).save_html(folder / "many.html")
    return folder


@pytest.fixture(scope="module")
def chromium():
    with browsers.chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with browsers.firefox(tmp_path_factory.mktemp("firefox")) as browser:
        yield browser


@pytest.fixture(params=["chromium", "firefox"])
def browser(request):
    return request.getfixturevalue(request.param)


def shown(selector):
    return f"[...document.querySelectorAll({selector!r})].filter(e => e.checkVisibility())"


def texts(browser, selector):
    return browser.value(f"{shown(selector)}.map(e => e.textContent)")


def box(browser, selector):
    return browser.value(f"{shown(selector)}[0].getBoundingClientRect().toJSON()")


# The words of Latin letters that lie on more than one line.
BROKEN_WORDS = f"""
{shown("td, th span, h3, p, figcaption > *")}.flatMap(e => [...e.childNodes]).filter(node => node.data)
.flatMap(node => [...node.data.matchAll(/[a-z]{{2,}}/gi)].filter(word => {{
    const range = new Range();
    range.setStart(node, word.index), range.setEnd(node, word.index + word[0].length);
    return [...range.getClientRects()].filter(each => each.width && each.height).length > 1;
}}).map(word => word[0]))
"""
# The elements that hide some of their content, or reach beyond the window.
CUT_OFF = f"""
{shown("main *")}.filter(e => e.getBoundingClientRect().right > innerWidth + 1
    || getComputedStyle(e).overflow == "auto" || (e.matches("button") && e.scrollWidth > e.clientWidth))
.map(e => e.outerHTML.slice(0, 80))
"""


def test_no_page_asks_for_anything(folder, chromium):
    chromium.requests.clear()
    for name in PAGES:
        chromium.open(folder / f"{name}.html", 1200)
    asked = [each for each in chromium.requests if not each.startswith("data:")]
    assert (asked, chromium.messages) == ([(folder / f"{name}.html").as_uri() for name in PAGES], [])


@pytest.mark.parametrize("name", PAGES)
def test_a_page_fits_a_narrow_dark_window_and_keeps_names_as_text(name, folder, browser):
    browser.open(folder / f"{name}.html", NARROW)
    assert MARKUP in texts(browser, "main")[0]
    assert browser.value("document.querySelectorAll('b, i, script, .gone').length") == 0
    assert browser.value("document.images.length > 5 && [...document.images].every(i => i.naturalWidth > 0)")
    assert browser.value("document.documentElement.scrollWidth <= innerWidth")
    assert browser.value(BROKEN_WORDS) == []
    assert browser.value("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 31)"


def test_a_confusion_opens_its_images_beside_those_of_the_other_class(folder, browser):
    browser.open(folder / "evaluation.html", 1200)
    assert texts(browser, "#confusion .card") == []
    browser.click("button[popovertarget=cell-0-1]")
    assert texts(browser, ":popover-open :is(h3, h4)") == [
        f"{MARKUP}, taken for city",
        "For comparison: city",
    ]
    stray, *examples = texts(browser, ":popover-open small")
    assert (stray, [each[:5] for each in examples]) == (f"{MARKUP}/<i>stray.png", ["city/"] * 3)
    picture = browser.value(f"getComputedStyle({shown(':popover-open .repeated')}[0]).backgroundImage")
    assert picture.startswith('url("data:image/jpeg')
    browser.click(":popover-open > button")
    assert texts(browser, "#confusion .card") == []


def test_a_picture_enlarges_and_shows_its_path(folder, browser):
    browser.open(folder / "explanation.html", NARROW)
    assert texts(browser, ".card code") == []
    browser.click(".card")
    (path,) = texts(browser, ".card code")
    assert path.startswith(f"train/{MARKUP}/")
    assert box(browser, ".card img")["width"] > 300


def test_the_headers_of_a_large_matrix_differ_and_stay_in_view(folder, browser):
    browser.open(folder / "many.html", NARROW)
    assert len(set(texts(browser, "th[scope=col]"))) == len(NAMES) + 3  # the model's classes have columns too
    assert len(set(texts(browser, "th[scope=row]"))) == len(NAMES)
    browser.value("document.querySelector('.sideways').scrollTo(9999, 9999)")
    frame = box(browser, ".sideways")
    assert box(browser, ".matrix tbody td")["left"] < frame["left"]
    assert box(browser, "th[scope=col]:last-child")["top"] == pytest.approx(frame["top"], abs=2)
    assert box(browser, "tr:last-child > th[scope=row]")["left"] == pytest.approx(frame["left"], abs=2)
    turned = f"{shown('th[scope=col], th[scope=col] span')}.map(e => getComputedStyle(e))"
    assert browser.value(f"{turned}.every(style => style.transform == 'none' && style.rotate == 'none')")


@pytest.mark.parametrize("name", ["many", "audit"])
def test_a_sheet_of_paper_gets_everything_in_colour(name, folder, browser, tmp_path):
    page = (folder / f"{name}.html").read_text("utf-8")  # Firefox cannot be told to lay out a page for print
    page = page.replace("@media screen", "@media print").replace("@media print {", "@media screen {")
    (tmp_path / "printed.html").write_text(page, "utf-8")
    browser.open(tmp_path / "printed.html", A4)
    assert browser.value(CUT_OFF) == []
    style = "getComputedStyle(document.body)"
    assert browser.value(f"[{style}.backgroundColor, {style}.printColorAdjust]") == [
        "rgb(255, 255, 255)",
        "exact",
    ]
    assert len(texts(browser, ".card code")) == len(texts(browser, ".card"))
    if name == "many":
        assert [len(texts(browser, f"#{key} tbody tr")) for key in ("classes", "leaks")] == [
            len(NAMES),
            LEAKS,
        ]
