"""Every public name documents its parameters, has an example that runs, and shows in `help`."""

import doctest
import inspect
import pydoc
import re
import shutil

import pytest

import kscm_dask
from kscm_dask.api.demo import demo

PUBLIC = {name: getattr(kscm_dask, name) for name in kscm_dask.__all__}
METHODS = {
    method.__qualname__: method
    for estimator in (kscm_dask.KSCMClassifier, kscm_dask.MultiScaleSHMM)
    for name, method in inspect.getmembers(estimator, inspect.isfunction)
    if not name.startswith("_") and method.__module__.startswith("kscm_dask")
}
CALLED = {name: each for name, each in PUBLIC.items() if inspect.isfunction(each) or hasattr(each, "fit")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, quick_training):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("examples"))
        demo("demo")
    return folder


@pytest.mark.parametrize("name", ["kscm_dask", *PUBLIC, *METHODS])
def test_the_example_runs(name, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    docstring = (PUBLIC | METHODS).get(name, kscm_dask).__doc__
    example = doctest.DocTestParser().get_doctest(inspect.cleandoc(docstring), {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("name", [*CALLED, *METHODS])
def test_every_parameter_is_documented(name):
    function = (CALLED | METHODS)[name]
    entries = re.findall(r"^([\w, ]+?)(?: : .*)?$", inspect.cleandoc(function.__doc__), re.MULTILINE)
    documented = {each for entry in entries for each in entry.split(", ")}
    assert set(inspect.signature(function).parameters) - {"self"} <= documented


def test_help_shows_every_public_name():
    shown = pydoc.render_doc(kscm_dask, renderer=pydoc.plaintext)
    for name, each in PUBLIC.items():
        assert inspect.cleandoc(each.__doc__).splitlines()[0] in shown, name
