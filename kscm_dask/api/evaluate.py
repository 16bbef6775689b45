"""Measuring a model on held-out images. In every split, everything is fitted again from its training part."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kscm_dask.api import inputs
from kscm_dask.api.applying import FEW
from kscm_dask.api.labels import reconcile
from kscm_dask.api.models import Place, open_trained, with_shared_labels
from kscm_dask.api.parameters import in_scope, takes
from kscm_dask.api.pool import find_pool
from kscm_dask.api.request import Request
from kscm_dask.api.train import make_recipe, with_reference
from kscm_dask.api.warning_record import recorded_warnings
from kscm_dask.compute.arrays import Bools
from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.learn import splits
from kscm_dask.model.model import LabelType
from kscm_dask.model.pool import LearnedPool
from kscm_dask.pipeline.check import check_images, readable
from kscm_dask.pipeline.dataset import Dataset, Recipe
from kscm_dask.pipeline.external import describe_ahead
from kscm_dask.pipeline.labels import LEAST_A_CLASS, check_classes
from kscm_dask.pipeline.pool import Pool
from kscm_dask.pipeline.testing import test_model
from kscm_dask.pipeline.train import train
from kscm_dask.reports.evaluation import Evaluation, check_rows_target
from kscm_dask.runtime.runtime import Runtime
from kscm_dask.text import counted
from kscm_storage.file_names import printable

log = logging.getLogger("kscm")

DEFAULT_FOLDS = 5

Split = tuple[Bools, Bools]  # the training images and the test images


@takes(in_scope("features", "learning"))
def evaluate(
    X: Any,
    y: Any = None,
    groups: Any = None,
    *,
    folds: int | None = None,
    train_per_class: int | None = None,
    repeats: int | None = None,
    test: Any = None,
    model: Any = None,
    **options: Any,
) -> Evaluation:
    """Measure accuracy on held-out images, as `kscm evaluate` does.

    Choose one of `folds`, `train_per_class`, `test` and `model`; the default is 5 folds. A group of images,
    and the copies of one picture, stay on one side of every split that we make.

    Parameters
    ----------
    X : path, DataFrame or sequence of images
        Without y: a folder of class folders, a CSV list, or a DataFrame with such a list's columns.
    y : sequence, optional
        Each image's label.
    groups : sequence, optional
        Each image's group, such as its patient.
    folds : int, optional
        Cross-validate with this many folds.
    train_per_class : int, optional
        Train on this many random images a class, and test on the rest.
    repeats : int, optional
        How many such splits; 1 by default.
    test : path, DataFrame, or tuple (X, y) or (X, y, groups), optional
        Train on all of X and test on this. Leaks are reported, and the figures without them.
    model : path or fitted estimator, optional
        Train nothing, and test this model on X.
    {options}

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> from kscm_dask import evaluate
    >>> result = evaluate("demo/train", test="demo/test")
    >>> result.balanced_accuracy > 0.9
    True
    >>> result.to_dict()["leaks"]
    []
    """
    if sum(each is not None for each in (model, test, train_per_class, folds)) > 1:
        raise SettingsError("choose one of `model`, `test`, `train_per_class` and `folds`")
    if repeats is not None and train_per_class is None:
        raise SettingsError("`repeats` goes with `train_per_class`")
    for name, value, least in (
        ("folds", folds, 2),
        ("train_per_class", train_per_class, 2),
        ("repeats", repeats, 1),
    ):
        if value is not None and value < least:
            raise SettingsError(f"`{name}` must be at least {least}, not {value}")
    with recorded_warnings() as warned:
        found = _evaluate(
            X,
            y,
            groups,
            test,
            model,
            (folds or DEFAULT_FOLDS, train_per_class, repeats or 1),
            Request(options),
        )
    if test is None:
        sources = {"Images" if model is None else "Tested on": _name_of(X)}
    else:
        sources = {"Trained on": _name_of(X), "Tested on": _name_of(test)}
    return replace(found, sources=tuple(sources.items()), warned=tuple(warned))


def _name_of(images: Any) -> str:
    return printable(", ".join(inputs.typed_places(images))) or "images given in Python"


def _evaluate(
    X: Any,
    y: Any,
    groups: Any,
    test: Any,
    model: Any,
    splitting: tuple[int, int | None, int],
    request: Request,
) -> Evaluation:
    data, label_type = inputs.labelled(X, y, groups, request)
    if model is not None:
        return _of_a_model(model, X, data, label_type, request)
    sets = [data] if test is None else _with_test_set(data, label_type, test, request)
    recipe = make_recipe(request, sets[0].classes(), label_type)
    pool = find_pool(X, data, request)
    if pool is not None and request.extra.pool is None and test is None:
        log.warning(
            "suggested images are harder than most, so this understates the accuracy on others; "
            "name some random ones with `test`"
        )
    data, *tests = inputs.with_masks(sets, request, for_folds=test is None)
    with request.session(X) as runtime:
        data = readable(runtime, data, recipe.settings, skip := request.run.skip_unreadable)
        recipe = with_reference(runtime, recipe, request)
        if tests:
            if pool is not None:
                pool = replace(pool, tested=check_images(runtime, tests[0], recipe.settings)[0].catalogue())
            trained, external = train(runtime, data, recipe, pool)
            tested = test_model(runtime, trained, external, tests[0], skip)
            tested.drift.warn()
            return Evaluation("the given split", trained, [tested], trained.catalogue, request.run.n_jobs)
        data = data.in_content_order(recipe.settings.seed)
        return _cross_validate(runtime, data, recipe, pool, *splitting)


def check_target(output: Place | None) -> None:
    """Refuse, before any work, a place to which the rows cannot be saved, if they are asked for."""
    if output is not None:
        check_rows_target(output)


def _with_test_set(data: Dataset, label_type: LabelType, test: Any, request: Request) -> list[Dataset]:
    tests, test_type = inputs.labelled_pair(test, request)
    own, other, _ = reconcile(data.classes(), label_type, tests.classes(), test_type)
    return [inputs.relabelled(data, own), inputs.relabelled(tests, other)]


def _of_a_model(model: Any, X: Any, data: Dataset, label_type: LabelType, request: Request) -> Evaluation:
    name = os.fspath(model) if inputs.is_path(model) else type(model).__name__
    loaded = open_trained(model, request)
    if data.classes() == (inputs.ONLY_CLASS,) and len(loaded.model.classes) == 1:
        data = inputs.relabelled(data, {inputs.ONLY_CLASS: loaded.model.classes[0]})
        label_type = loaded.model.label_type
    loaded, data = with_shared_labels(loaded, data, label_type)
    trained = loaded.model
    if request.extra.masks is not None and trained.keywords is None:
        raise SettingsError(f"{name} was trained without masks, so it has no keywords to test")
    (data,) = inputs.with_masks([data], request, trained.keywords)
    with request.session(X, stores=request.is_watched and len(data) > FEW) as runtime:
        tested = test_model(runtime, trained, loaded.external, data, request.run.skip_unreadable)
    tested.drift.warn()
    if isinstance(pool := trained.pool, LearnedPool) and (
        met := int(pool.catalogue.holds(tested.data.catalogue()).sum())
    ):
        log.warning(
            "the model has learned from %s without their labels, in its pool, which may flatter it; "
            "to leave them out, evaluate the training lists with `test`",
            counted(met, "test image"),
        )
    return Evaluation(f"the model {name}", trained, [tested], trained.catalogue, request.run.n_jobs)


def _cross_validate(
    runtime: Runtime,
    data: Dataset,
    recipe: Recipe,
    pool: Pool | None,
    folds: int,
    per_class: int | None,
    repeats: int,
) -> Evaluation:
    catalogue, classes = data.catalogue(), data.classes()
    labels, groups = catalogue.labels, catalogue.split_groups()
    if per_class is None:
        check_classes(classes, labels, groups, 2 * LEAST_A_CLASS if folds == 2 else LEAST_A_CLASS + 1)
        fold_of = splits.assign_folds(labels, groups, folds)
        parts = [(fold_of != fold, fold_of == fold) for fold in np.unique(fold_of)]
        protocol = f"{len(parts)} folds"
    else:
        parts = splits.repeated_draws(labels, groups, per_class, repeats, recipe.settings.seed)
        protocol = f"{counted(repeats, 'random split')} with {per_class} a class"
        for empty in (np.setdiff1d(labels, labels[test]) for _, test in parts):
            if len(empty):
                images = counted(int(np.sum(labels == empty[0])), "image")
                raise KSCMError(
                    f"the class {classes[empty[0]]!r} has {images}, so training "
                    f"on {per_class} of them, with their groups, leaves none to test"
                )
    data, results = _described_once(runtime, data, recipe, parts), []
    for number, (inside, outside) in enumerate(parts, 1):
        if len(parts) > 1:
            log.info("split %d of %d", number, len(parts))
        model = None  # or two models would be in memory at once
        pool = pool and replace(pool, tested=data.take(outside).catalogue())
        model, external = train(runtime, data.take(inside), recipe, pool)
        results.append(test_model(runtime, model, external, data.take(outside), skip_unreadable=False))
    assert model is not None
    return Evaluation(protocol, model, results, catalogue, runtime.n_jobs)


def _described_once(runtime: Runtime, data: Dataset, recipe: Recipe, parts: Sequence[Split]) -> Dataset:
    """Share a network's output between the splits, provided that all of them prepare images alike."""
    if len(parts) == 1 or not recipe.external.names:
        return data
    first, *others = (recipe.fitted_to(data.take(inside)) for inside, _ in parts)
    framing, external = data.framing(recipe.settings), first.external
    if any((each.framing, each.external.key) != (framing, external.key) for each in (first, *others)):
        return data
    return replace(data, images=describe_ahead(runtime, data.images, framing, external, len(data)))
