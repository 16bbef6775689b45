"""What is wrong with a set of images: unreadable files, copies, leaks, doubtful labels and outliers."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

from kscm_dask.api import inputs
from kscm_dask.api.parameters import in_scope, takes
from kscm_dask.api.request import Request
from kscm_dask.api.train import make_recipe, with_reference
from kscm_dask.errors import SettingsError
from kscm_dask.pipeline.audit import examine
from kscm_dask.pipeline.dataset import Dataset
from kscm_dask.reports.audit import Audit
from kscm_storage.errors import NoLabelsError
from kscm_storage.file_names import image_stem, printable
from kscm_storage.sources import split_folders


@takes(name for name in in_scope("features") if name != "priors")
def audit(X: Any, y: Any = None, groups: Any = None, *, test: Any = None, **options: Any) -> Audit:
    """Find unreadable files, copies, leaks between splits, suspect labels and outliers, as `kscm audit` does.

    Parameters
    ----------
    X : path, DataFrame or sequence of images
        Without y: a folder of class folders, a CSV list, a DataFrame with such a list's columns, or a data
        set's root, whose train and test folders are then its splits. Images without labels, such as a flat
        folder's, are checked for all that needs none.
    y : sequence, optional
        Each image's label.
    groups : sequence, optional
        Each image's group, such as its patient.
    test : path, DataFrame, or tuple (X, y) or (X, y, groups), optional
        A test set, which should share nothing with X.
    {options}

    Returns
    -------
    Audit

    Examples
    --------
    >>> from kscm_dask import audit
    >>> findings = audit("demo/train", test="demo/test").to_dict()
    >>> findings["images"], findings["leaks"]
    (180, [])
    """
    request = Request(options)
    recipe = make_recipe(request)
    parts = _splits(X, y, groups, test, request)
    with request.session((X, test)) as runtime:
        recipe = with_reference(runtime, recipe, request)
        return Audit(runtime.repair_and_retry(partial(examine, runtime, parts, recipe)), request.run.n_jobs)


def _typed(given: Any) -> list[str]:
    """List the places that an argument names, if it names any. Image files are not places."""
    if isinstance(given, inputs.Places):
        return list(given.typed)
    several = given if isinstance(given, list | tuple) else [given]
    are_places = all(inputs.is_path(each) and image_stem(os.fspath(each)) is None for each in several)
    return [os.fspath(each) for each in several] if are_places else []


def _gathered(X: Any, y: Any, groups: Any, request: Request) -> Dataset:
    """Gather one set, with its labels if it has any. Of several places, some may have none."""
    try:
        return inputs.labelled(X, y, groups, request)[0]
    except NoLabelsError:
        if len(places := inputs.typed_places(X)) > 1:
            return Dataset.joined([_gathered(typed, None, None, request) for typed in places])
        if not (data := inputs.unlabelled(X, request)).images:
            raise
        return inputs.with_groups(data, groups)


def _splits(X: Any, y: Any, groups: Any, test: Any, request: Request) -> dict[str, Dataset]:
    """Gather the sets that should share nothing, by name. With a test set, X is pooled."""
    own, tests = _typed(X) if y is None and groups is None else [], _typed(test)
    if both := set(own) & set(tests):
        raise SettingsError(f"{min(both)} is both the data and `test`")
    own = [part for typed in own for part in split_folders(typed) or [typed]]
    places = [[typed] for typed in own] if test is None else [own] * bool(own)
    found = {} if own else {"X": _gathered(X, y, groups, request)}
    for split in places:
        found[printable(" + ".join(split))] = _gathered(inputs.Places(split), None, None, request)
    for typed in tests:
        found[printable(typed)] = _gathered(*inputs.as_triple(typed, request))
    if test is not None and not tests:
        data = _gathered(*inputs.as_triple(test, request))
        renamed = [
            i if i.source.url else i.but(source=replace(i.source, name=f"test {i.source.name}"))
            for i in data.images
        ]
        found["test"] = replace(data, images=renamed)
    return found
