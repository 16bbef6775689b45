"""Installed outside the checkout, the demo runs. The dependencies are borrowed from this environment."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def wheel(folder):
    """Built from the source archive, so that both are shown to be whole."""
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, folder / "clone"], check=True)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", [wheel, lambda _: f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(source, tmp_path):
    venv.create(home := tmp_path / "venv")
    site = Path(sysconfig.get_path("purelib", vars={"base": home}))
    # A path in a .pth file does not bring that folder's own .pth files, and so not the checkout.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    subprocess.run(
        [*pip, "install", "--quiet", "--no-deps", "--ignore-installed", source(tmp_path)], check=True
    )

    def run(program, *arguments):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.check_output(
            [home / "bin" / program, *arguments], cwd=tmp_path, env=environment, text=True
        )

    homes = run("python", "-c", "import kscm_cli as a, kscm_dask as b, kscm_storage as c; print(a, b, c)")
    assert homes.count(str(site)) == 3
    assert json.loads(run("kscm", "demo", "--json"))["balanced_accuracy"] > 0.9
    run("kscm", "evaluate", "kscm-demo/test", "--model", "kscm-demo/model.kscm", "--report", "report.html")
    assert "mountain" in (tmp_path / "report.html").read_text("utf-8")
