"""The manual's `sh`, `python` and `toml` blocks run, in the order in which they stand."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kscm_dask.api.request import Request
from kscm_dask.api.settings_file import read_settings
from kscm_dask.config import SETTINGS, Settings
from tests.integration.test_commands import call, rows

ROOT = Path(__file__).parents[2]
QUICK = (ROOT / "tests/quick.py").read_text("utf-8") + "import pytest; train_quickly(pytest.MonkeyPatch())"
PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("tutorial", "labelling", "maps", "commands", "python", "formats")),
]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def fill_in(suggestions):
    """Label each suggested image by its folder, as the reader would by eye."""
    paths = [Path(row["path"]) for row in rows(suggestions.read_text("utf-8-sig"))]
    suggestions.write_text("path,label\n" + "".join(f"{path},{path.parent.name}\n" for path in paths))


@pytest.fixture(scope="module")
def demo_output(tmp_path_factory, quick_training):
    """Every page begins with the demo, so it runs once for them all."""
    call("demo", "-o", folder := tmp_path_factory.mktemp("manual") / "demo")
    return folder


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, demo_output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = [
        shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()
    ]
    assert {command[0] for command in commands} == {"kscm"}
    if page == "README.md":  # its demo stands in the block that installs kscm
        shutil.copytree(demo_output, "kscm-demo")
    else:
        assert commands.pop(0) == ["kscm", "demo", "-o", "demo"]
        shutil.copytree(demo_output, "demo")
    for command in commands:
        call(*command[1:])
        if command[1] == "suggest":
            fill_in(Path(command[command.index("-o") + 1]))
    subprocess.run([sys.executable, "-c", "\n".join([QUICK, *blocks(page, "python")])], check=True)
    for block in blocks(page, "toml"):
        Path("kscm.toml").write_text(block)
        assert Request(read_settings("kscm.toml")).settings() != Settings()


def test_every_setting_is_described():
    text = (ROOT / "docs/commands.md").read_text("utf-8")
    assert [name for name in SETTINGS if f"`{name}`" not in text] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
