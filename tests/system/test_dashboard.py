import re

from playwright.sync_api import sync_playwright

from tests.runs import HUNG, KSCM, OPTIONS
from tests.system.parts import Process, program

# The plots are drawn on a canvas, so the names are read from the data that they show.
SHOWS = """stages => {
    const sources = (window.Bokeh?.documents ?? []).flatMap(page => [...page.all_models]);
    const names = sources.flatMap(source => Array.from(source.data?.name ?? []));
    return stages.every(stage => names.includes(stage));
}"""
STAGES = ["fit-pca", "fit-reference", "adapt-images", "kernel-tiles", "predict-images"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def test_the_dashboard_names_the_stages_during_a_run(tiny_set, tmp_path):
    # No two splits share their work, and there are enough to outlast the browser.
    command = [*KSCM, "evaluate", tiny_set / "train", "--train-per-class", 4, "--repeats", 5000, *OPTIONS]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        page = browser.new_page()
        page.set_default_timeout(1000 * HUNG)
        with Process([*command, "--work", tmp_path], tmp_path / "log") as driver:
            page.goto(driver.until(lambda: re.search(r"dashboard: (\S+)\n", driver.output()), "a link")[1])
            page.wait_for_function(SHOWS, arg=STAGES, polling=200)
            assert "Dask" in page.title()
        browser.close()
