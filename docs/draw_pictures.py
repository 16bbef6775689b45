"""Draws the tutorial's pictures from the demo's images. Needs playwright, and Chromium on PATH."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

PICTURES = Path(__file__).resolve().parent / "pictures"
COMMANDS = """
demo -o demo
evaluate demo/train --test demo/test --report report.html
explain demo/model.kscm demo/test/lake/lake-test-00.png -o explain.html
train demo/train -o parts.kscm --masks demo/masks --keywords demo/keywords.txt
annotate parts.kscm demo/test/lake -o annotated
"""


def save(picture: Image.Image, name: str) -> None:
    picture.convert("RGB").quantize(256).save(PICTURES / f"{name}.png", optimize=True)


with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    os.chdir(folder)
    for command in COMMANDS.strip().splitlines():
        subprocess.run(["kscm", *command.split()], check=True, capture_output=True)
    sheet = Image.new("RGB", (5 * 132, 2 * 100), "white")
    for column, scene in enumerate(sorted(Path("demo/train").iterdir())):
        for row, path in enumerate(sorted(scene.iterdir())[:2]):
            sheet.paste(Image.open(path), (132 * column, 100 * row))
    save(sheet, "classes")
    save(Image.open("annotated/lake-test-00.overlay.png"), "overlay")
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
    page = browser.new_page(viewport={"width": 960, "height": 1000})
    for name in ("report", "explain"):
        page.goto(Path(f"{name}.html").resolve().as_uri())
        bottom = page.locator("section").first.evaluate("first => first.getBoundingClientRect().bottom")
        page.screenshot(path="shot.png", clip={"x": 0, "y": 0, "width": 960, "height": bottom + 14})
        save(Image.open("shot.png"), name)
