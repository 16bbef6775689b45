"""From readable, labelled images to a model, by any method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from kscm_dask.compute.arrays import Ints
from kscm_dask.config import NETWORK_CUES, Settings
from kscm_dask.features.cues import Cue
from kscm_dask.features.outside import Outside
from kscm_dask.model.records import Model
from kscm_dask.pipeline.compact import check_compact, make_compact
from kscm_dask.pipeline.dthmm_method import fit_trees
from kscm_dask.pipeline.kernel_method import fit_kernel
from kscm_dask.pipeline.keywords import check_masks, fit_keywords
from kscm_dask.pipeline.masks import Masks
from kscm_dask.pipeline.shmm_method import fit_spatial
from kscm_dask.pipeline.space import Job
from kscm_dask.pipeline.survey import Pool, check_classes, warn_of_chance, warn_of_conflicts
from kscm_dask.runtime.runtime import Runtime

LEAST_A_CLASS = 2


@dataclass(frozen=True)
class Plan:
    """Everything about training but the labelled images."""

    settings: Settings
    outside: Outside
    reference: Pool | None = None
    masks: Masks | None = None

    def job(self, runtime: Runtime, pool: Pool) -> Job:
        reference = self.reference.in_content_order(self.settings.seed).images if self.reference else None
        return Job(runtime, pool.images, pool.framing(self.settings), self.settings, self.outside, reference)


def outside_for(settings: Settings, own: Sequence[Cue] = (), device: str = "cpu") -> Outside:
    backbone = None
    if set(NETWORK_CUES) & set(settings.cues):
        from kscm_dask.features.backbones import identify

        backbone = identify(settings.backbone)
    return Outside(settings.outside_cues, own, backbone, device)


def train(runtime: Runtime, pool: Pool, plan: Plan) -> Model:
    settings = plan.settings
    pool = pool.in_content_order(settings.seed)
    classes = pool.classes()
    catalogue, groups = pool.catalogue(classes), pool.groups()
    warn_of_conflicts(catalogue, classes)
    if plan.masks is None or len(classes) > 1:
        check_classes(classes, catalogue.labels, groups, LEAST_A_CLASS)
    check_compact(settings, len(groups))
    job = plan.job(runtime, pool)
    files = check_masks(job, pool, plan.masks) if plan.masks else {}
    model = Model(settings, classes, job.framing, catalogue, plan.outside.backbone)
    if len(classes) > 1:
        model = runtime.repair_and_retry(partial(_fit_classifier, job, model, groups))
    if plan.masks is not None:
        mirror = (model.gallery.space if model.gallery else settings).symmetry != "none"
        fit = partial(fit_keywords, job, files, catalogue.labels, plan.masks.keywords, mirror)
        model = replace(model, keywords=runtime.repair_and_retry(fit))
    return (
        runtime.repair_and_retry(partial(make_compact, model))
        if settings.compact and model.machine
        else model
    )


def _fit_classifier(job: Job, model: Model, groups: Ints) -> Model:
    settings, labels, held_out = model.settings, model.catalogue.labels, None
    if settings.method == "dthmm":
        trees, voting = fit_trees(job, labels, groups)
        return replace(model, trees=trees, voting=voting)
    if settings.method == "kernel" or settings.kernel_votes:
        gallery, machine, held_out = fit_kernel(job, labels, groups, hold_out_all=settings.kernel_votes)
        model = replace(model, gallery=gallery, machine=machine)
        warn_of_chance([image.source.label for image in job.images], labels, held_out)
    if settings.method == "shmm":
        spatial, voting = fit_spatial(job, labels, groups, held_out)
        model = replace(model, spatial=spatial, voting=voting)
    return model
