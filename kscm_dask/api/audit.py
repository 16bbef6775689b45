"""What is wrong with a labelled set: unreadable files, copies, leaks, doubtful labels and outliers."""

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
from kscm_storage.file_names import printable
from kscm_storage.sources import split_folders


@takes(name for name in in_scope("features") if name != "priors")
def audit(X: Any, y: Any = None, groups: Any = None, *, test: Any = None, **options: Any) -> Audit:
    """Find unreadable files, copies, leaks between splits, suspect labels and outliers, as `kscm audit` does.

    Parameters
    ----------
    X : path, DataFrame or sequence of images
        Without y: a folder of class folders, a CSV list, a DataFrame with such a list's columns, or a data
        set's root, whose train and test folders are then its splits.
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
    """List the places that an argument names, if it names any."""
    if isinstance(given, inputs.Places):
        return list(given.typed)
    several = given if isinstance(given, list | tuple) else [given]
    return [os.fspath(each) for each in several] if all(map(inputs.is_path, several)) else []


def _splits(X: Any, y: Any, groups: Any, test: Any, request: Request) -> dict[str, Dataset]:
    """Gather the sets that should share nothing, by name. With a test set, X is pooled."""
    own, tests = _typed(X) if y is None and groups is None else [], _typed(test)
    if both := set(own) & set(tests):
        raise SettingsError(f"{min(both)} is both the data and `test`")
    own = [part for typed in own for part in split_folders(typed) or [typed]]
    places = [[typed] for typed in own] if test is None else [own] * bool(own)
    found = {} if own else {"X": inputs.labelled(X, y, groups, request)[0]}
    for split in places:
        found[printable(" + ".join(split))] = inputs.labelled(inputs.Places(split), None, None, request)[0]
    for typed in tests:
        found[printable(typed)] = inputs.labelled_pair(typed, request)[0]
    if test is not None and not tests:
        data = inputs.labelled_pair(test, request)[0]
        renamed = [
            i if i.source.url else i.but(source=replace(i.source, name=f"test {i.source.name}"))
            for i in data.images
        ]
        found["test"] = replace(data, images=renamed)
    return found
