"""Measuring a model on held-out images. In every split, everything is fitted again from its training part."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Ints
from kscm_dask.diagnostics import metrics
from kscm_dask.errors import KSCMError
from kscm_dask.features.outside import Outside
from kscm_dask.learn import splits
from kscm_dask.model.records import Model
from kscm_dask.pipeline.adapt import describe_ahead
from kscm_dask.pipeline.annotate import count_right_pixels
from kscm_dask.pipeline.images import Image
from kscm_dask.pipeline.masks import Masks
from kscm_dask.pipeline.predict import predict
from kscm_dask.pipeline.survey import Pool, check_classes, report_unreadable
from kscm_dask.pipeline.train import LEAST_A_CLASS, Plan, train
from kscm_dask.runtime.runtime import Runtime
from kscm_storage.sources import Source

log = logging.getLogger("kscm")
Split = tuple[Bools, Bools]  # training and test masks


@dataclass(frozen=True)
class Outcome:
    """One prediction of one held-out image."""

    source: Source
    look: str
    predicted: str
    probability: float
    novelty: float | None
    split: int
    votes: tuple[str, ...] = ()


@dataclass
class Evaluation:
    protocol: str
    outcomes: list[Outcome] = field(default_factory=list)
    model: Model | None = None  # that of the last split
    leaks: list[tuple[str, str]] = field(default_factory=list)  # a test image, and what it shares
    pixels: Ints | None = None  # with masks: (2, keywords), those that are right and all labelled ones
    keywords: tuple[str, ...] = ()

    def classes(self) -> list[str]:
        """The model's and the test images', matched by name."""
        assert self.model is not None
        return sorted({*self.model.classes, *(str(each.source.label) for each in self.outcomes)})

    def arrays(self) -> tuple[Ints, Ints, Floats]:
        """True and predicted indices of `classes`, and the probabilities of the predictions."""
        index = {name: i for i, name in enumerate(self.classes())}
        truth = np.array([index[str(each.source.label)] for each in self.outcomes])
        predicted = np.array([index[each.predicted] for each in self.outcomes])
        return truth, predicted, np.array([each.probability for each in self.outcomes])

    def summary(self) -> dict[str, Any]:
        """Predictions of all splits are pooled, so a fold that lacks a class does no harm."""
        assert self.model is not None
        classes, (truth, predicted, confidence) = self.classes(), self.arrays()
        right, split_of = truth == predicted, np.array([each.split for each in self.outcomes])
        groups = splits.join_groups([o.source.group for o in self.outcomes], [o.look for o in self.outcomes])
        confusion = metrics.confusion_matrix(truth, predicted, len(classes))
        tested = {name: int(row.sum()) for name, row in zip(classes, confusion, strict=True) if row.any()}
        return {
            "protocol": self.protocol,
            "balanced_accuracy": metrics.balanced_accuracy(truth, right),
            "balanced_accuracy_interval": metrics.balanced_interval(truth, right, groups),
            "accuracy": float(right.mean()),
            "calibration_error": metrics.calibration_error(confidence, right),
            "predictions": len(truth),
            "splits": [
                metrics.balanced_accuracy(truth[split_of == s], right[split_of == s])
                for s in np.unique(split_of)
            ],
            "classes": classes,
            "per_class": {
                name: {"predictions": tested[name], "recall": float(confusion[i, i] / tested[name])}
                for i, name in enumerate(classes)
                if name in tested
            },
            "confusion": confusion.tolist(),
            "classes_not_in_model": [name for name in tested if name not in self.model.classes],
            "classes_not_tested": [name for name in classes if name not in tested],
            "leaks": [{"path": path, "shares": shares} for path, shares in self.leaks],
            **self._voters(truth),
            **self._pixels(),
        }

    def _voters(self, truth: Ints) -> dict[str, Any]:
        if self.model is None or self.model.voting is None:
            return {}
        right = np.array([[vote == each.source.label for vote in each.votes] for each in self.outcomes])
        alone = (metrics.balanced_accuracy(truth, column) for column in right.T)
        return {"voters": dict(zip(self.model.voting.voters, alone, strict=True))}

    def _pixels(self) -> dict[str, Any]:
        if self.pixels is None:
            return {}
        right, labelled = self.pixels
        if not labelled.any():
            raise KSCMError("no test image has a mask with a labelled pixel")
        recalls = {name: float(right[i] / labelled[i]) for i, name in enumerate(self.keywords) if labelled[i]}
        return {"pixel_accuracy": float(right.sum() / labelled.sum()), "per_keyword": recalls}


def score(
    runtime: Runtime,
    evaluation: Evaluation,
    model: Model,
    outside: Outside,
    images: Sequence[Image],
    skip_unreadable: bool,
    masks: Masks | None = None,
) -> None:
    """Add one split's predictions."""
    split = evaluation.outcomes[-1].split + 1 if evaluation.outcomes else 0
    catalogue, unreadable = model.catalogue, []
    trained_on = dict(zip(catalogue.looks, catalogue.names, strict=True))
    trained_groups = set(catalogue.groups) - {None}
    for image, verdict in predict(runtime, model, outside, images):
        source = image.source
        if isinstance(verdict, str):
            unreadable.append((source.name, verdict))
            continue
        votes = tuple(model.classes[vote] for vote in verdict.votes)
        best = int(verdict.probabilities.argmax())
        probability = float(verdict.probabilities[best])
        evaluation.outcomes.append(
            Outcome(source, verdict.look, model.classes[best], probability, verdict.novelty, split, votes)
        )
        if verdict.look in trained_on:
            evaluation.leaks.append((source.name, f"the picture {trained_on[verdict.look]}"))
        elif source.group in trained_groups:
            evaluation.leaks.append((source.name, f"the group {source.group}"))
    report_unreadable(unreadable, skip_unreadable)
    if len(unreadable) == len(images):
        raise KSCMError("no test image can be read")
    if masks is not None:
        counts = count_right_pixels(runtime, model, outside, images, masks)
        evaluation.pixels = counts if evaluation.pixels is None else evaluation.pixels + counts
        evaluation.keywords = masks.keywords
    evaluation.model = model


def on_folds(runtime: Runtime, pool: Pool, plan: Plan, count: int) -> Evaluation:
    pool = pool.in_content_order(plan.settings.seed)
    classes = pool.classes()
    labels, groups = pool.labels(classes), pool.groups()
    check_classes(classes, labels, groups, 2 * LEAST_A_CLASS if count == 2 else LEAST_A_CLASS + 1, 1)
    fold_of = splits.assign_folds(labels, groups, count)
    parts = [(fold_of != fold, fold_of == fold) for fold in np.unique(fold_of)]
    return _cross_validate(runtime, pool, plan, parts, f"{len(parts)} folds")


def on_random_splits(runtime: Runtime, pool: Pool, plan: Plan, per_class: int, repeats: int) -> Evaluation:
    pool = pool.in_content_order(seed := plan.settings.seed)
    classes = pool.classes()
    labels, groups = pool.labels(classes), pool.groups()
    parts = splits.repeated_draws(labels, groups, per_class, repeats, seed)
    for _, test in parts:
        if len(empty := np.setdiff1d(labels, labels[test])):
            raise KSCMError(
                f"the class {classes[empty[0]]!r} has {np.sum(labels == empty[0])} images, so training on "
                f"{per_class} of them, with their groups, leaves none to test"
            )
    return _cross_validate(runtime, pool, plan, parts, f"{repeats} random splits with {per_class} a class")


def _cross_validate(
    runtime: Runtime, pool: Pool, plan: Plan, parts: Sequence[Split], protocol: str
) -> Evaluation:
    evaluation, framing = Evaluation(protocol), pool.framing(plan.settings)
    # A network's output may be shared between splits only if no test image had a say in the framing.
    if len(parts) > 1 and all(pool.take(inside).framing(plan.settings) == framing for inside, _ in parts):
        pool = Pool(
            describe_ahead(runtime, pool.images, framing, plan.outside, len(pool.images)), pool.surveys
        )
    for number, (inside, outside) in enumerate(parts, 1):
        if len(parts) > 1:
            log.info("split %d of %d", number, len(parts))
        evaluation.model = None  # or two models would be in memory at once
        model = train(runtime, pool.take(inside), plan)
        score(runtime, evaluation, model, plan.outside, pool.take(outside).images, False, plan.masks)
        del model
    return evaluation
