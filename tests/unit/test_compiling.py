"""Where compiled code is kept, and when it is made again."""

import json
import os
import subprocess
import sys

import numba
import pytest

from kscm_dask.compute import jit
from kscm_dask.compute.cache import KEPT_SECONDS, cache_folder, code_folder

CALLEE = "from kscm_dask.compute.jit import inner\n@inner\ndef value():\n    return {}\n"
CALLER = """
import json, numba
from callee import value
from kscm_dask.compute.jit import awaits_compiling, compiled
@compiled
def outer():
    return value() + 1
awaited = awaits_compiling(outer)
print(json.dumps([outer(), len(outer.stats.cache_hits), numba.config.CACHE_DIR]))
assert awaited == bool(outer.stats.cache_path and not outer.stats.cache_hits)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home, which holds the user's cache."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    return tmp_path / "home"


@pytest.fixture
def source(tmp_path):
    (folder := tmp_path / "source").mkdir()
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(1))
    return folder


def run(source):
    """The kernel's answer, its cache hits and numba's setting afterwards. Nothing lands beside the source."""
    printed = subprocess.check_output([sys.executable, "-B", "-c", "import caller"], cwd=source)
    assert sorted(file.name for file in source.iterdir()) == ["callee.py", "caller.py"]
    return json.loads(printed)


def test_a_kernel_is_cached_until_one_that_it_imports_changes(home, source):
    assert [run(source), run(source)] == [[2, 0, ""], [2, 1, ""]]
    assert list(cache_folder().rglob("*.nbc"))
    (source / "callee.py").write_text(CALLEE.format(10))
    assert run(source) == [11, 0, ""]


def test_numbas_variable_chooses_the_folder(home, source, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(chosen := tmp_path / "chosen"))
    assert run(source) == [2, 0, str(chosen)]
    assert list(chosen.rglob("*.nbc"))
    assert not home.exists()


def test_kernels_run_where_no_cache_can_be_written(home, source):
    home.write_text("a file, which stops even root from making folders here")
    assert cache_folder() is None
    assert run(source) == [2, 0, ""]


def test_a_new_version_deletes_only_those_long_unused(home):
    unused, used, recent = (code_folder(name) for name in ("unused", "used", "recent"))
    for folder in (unused, used):
        (folder / "code").touch()
        os.utime(folder, (0, folder.stat().st_mtime - KEPT_SECONDS - 60))
    code_folder("used")
    new = code_folder("new")
    assert set(new.parent.iterdir()) == {used, recent, new}
    assert (used / "code").exists()


def test_each_version_of_numba_has_its_own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    folder_for, files = jit._folder_for.__wrapped__, frozenset({__file__})
    before = folder_for(files)
    monkeypatch.setattr(numba, "__version__", "0.1")
    assert folder_for(files) != before
