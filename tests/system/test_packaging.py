"""Installed in any way, kscm runs outside the checkout. Dependencies are borrowed from this environment."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


class Environment:
    """A new venv, whose programs run in the folder `cwd`."""

    def __init__(self, home, cwd, with_pip=False):
        venv.create(home, with_pip=with_pip)
        self.home, self.cwd = home, cwd
        self.site = Path(sysconfig.get_path("purelib", vars={"base": home}))
        # A path in a .pth file does not bring that folder's own .pth files, and so not the checkout.
        (self.site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def install(self, source):
        pip = [sys.executable, "-m", "pip", "--python", self.home / "bin/python"]
        subprocess.run([*pip, "install", "--quiet", "--no-deps", "--ignore-installed", source], check=True)

    def run(self, program, *arguments):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.home / "bin" / program, *arguments]
        return subprocess.check_output(command, cwd=self.cwd, env=variables, text=True)

    def files(self):
        return sorted(file.relative_to(self.site) for file in self.site.glob("kscm_*/**/*"))


def clone(folder):
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    return folder / "clone"


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    """The wheel is built from the source archive, so that both are shown to be whole."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, clone(folder)], check=True)
    environment = Environment(folder / "venv", folder)
    environment.install(next(folder.glob("*.whl")))
    return environment


def test_the_demo_runs_from_a_wheel_and_leaves_nothing_in_the_package(from_wheel):
    run, before = from_wheel.run, from_wheel.files()
    homes = run("python", "-c", "import kscm_cli as a, kscm_dask as b, kscm_storage as c; print(a, b, c)")
    assert homes.count(str(from_wheel.site)) == 3
    assert json.loads(run("kscm", "demo", "--json"))["balanced_accuracy"] > 0.9
    run("kscm", "evaluate", "kscm-demo/test", "--model", "kscm-demo/model.kscm", "--report", "report.html")
    assert "mountain" in (from_wheel.cwd / "report.html").read_text("utf-8")
    assert from_wheel.files() == before


def test_an_install_from_git_has_the_wheels_files(from_wheel, tmp_path):
    environment = Environment(tmp_path / "venv", tmp_path)
    environment.install(f"git+{ROOT.as_uri()}")
    assert environment.files() == from_wheel.files()
    assert environment.run("kscm", "--version").startswith("kscm ")


def test_what_an_uninstall_left_behind_does_not_hide_the_checkout(tmp_path):
    checkout = clone(tmp_path)
    environment = Environment(checkout / ".venv", tmp_path, with_pip=True)
    (left := environment.site / "kscm_dask/features/__pycache__").mkdir(parents=True)
    (left / "grid.scaled-12.py314.nbi").touch()
    environment.run(checkout / ".ci/test", "--version")
    assert str(checkout) in environment.run("python", "-c", "import kscm_dask; print(kscm_dask.__file__)")
