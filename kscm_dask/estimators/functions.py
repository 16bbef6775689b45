"""The public functions."""

import os
from collections.abc import Sequence
from typing import Any

from kscm_dask.compute.arrays import Floats
from kscm_dask.errors import KSCMError
from kscm_dask.estimators.classifier import KSCMClassifier
from kscm_dask.estimators.spatial import MultiScaleSHMM
from kscm_dask.estimators.validation import as_images, as_settings
from kscm_dask.features.cues import Cue
from kscm_dask.pipeline.all_pairs import pairwise
from kscm_dask.pipeline.stored import outside_of, read_model
from kscm_dask.pipeline.survey import readable
from kscm_dask.pipeline.train import Plan, outside_for
from kscm_dask.runtime.session import session


def load_model(
    path: str | os.PathLike[str],
    *,
    cues: Sequence[Cue] = (),
    backbone: str | None = None,
    device: str = "cpu",
) -> KSCMClassifier | MultiScaleSHMM:
    """A fitted estimator. No code is loaded: a model with the user's own cues needs them again as `cues`.

    `backbone` says where else the model's backbone is to be found.
    """
    model = read_model(os.fspath(path))
    outside = outside_of(model, cues, backbone, device)
    estimator = MultiScaleSHMM() if model.settings.method == "shmm" else KSCMClassifier()
    own = {cue.name: cue for cue in outside.own}
    given = vars(model.settings) | {
        "cues": [own.get(name, name) for name in model.settings.cues],
        "backbone": outside.backbone and outside.backbone.name,
        "device": device,
    }
    estimator.set_params(**{name: given[name] for name in estimator.get_params() if name in given})
    return estimator._adopt(model, outside)


def pairwise_divergence(
    X: Any, Y: Any = None, *, work: str | os.PathLike[str] | None = None, device: str = "cpu", **settings: Any
) -> Floats:
    """The divergences among X, or those of X (rows) from Y (columns).

    The reference model is fitted to the columns' images alone, so `pairwise_divergence(test, train)` is
    in the same space as `pairwise_divergence(train)`. `settings` are the parameters of KSCMClassifier.
    """
    chosen, own = as_settings(settings)
    if chosen.method != "kernel":
        raise KSCMError("only the kernel method has a divergence")
    plan = Plan(chosen, outside_for(chosen, own, device))
    with session(None if work is None else os.fspath(work)) as runtime:
        columns = readable(runtime, as_images(X if Y is None else Y), chosen, skip_unreadable=False)
        rows = None if Y is None else readable(runtime, as_images(X), chosen, skip_unreadable=False)
        return runtime.repair_and_retry(lambda: pairwise(runtime, rows, columns, plan))
