"""From readable, labelled images to a model, by any method."""

from collections.abc import Sequence
from dataclasses import dataclass

from kscm_dask.config import NETWORK_CUES, Settings
from kscm_dask.features.cues import Cue
from kscm_dask.features.outside import Outside
from kscm_dask.model import Model
from kscm_dask.pipeline.kernel_method import fit_kernel
from kscm_dask.pipeline.runner import Runner
from kscm_dask.pipeline.space import Job
from kscm_dask.pipeline.survey import Pool, check_classes, warn_of_conflicts

LEAST_A_CLASS = 2


@dataclass(frozen=True)
class Plan:
    """Everything about training but the labelled images."""

    settings: Settings
    outside: Outside
    reference: Pool | None = None

    def job(self, runner: Runner, pool: Pool) -> Job:
        reference = self.reference.in_content_order(self.settings.seed).images if self.reference else None
        return Job(runner, pool.images, pool.framing(self.settings), self.settings, self.outside, reference)


def outside_for(settings: Settings, own: Sequence[Cue] = (), device: str = "cpu") -> Outside:
    backbone = None
    if set(NETWORK_CUES) & set(settings.cues):
        from kscm_dask.features.network import identify

        backbone = identify(settings.backbone)
    return Outside(settings.outside_cues, own, backbone, device)


def train(runner: Runner, pool: Pool, plan: Plan) -> Model:
    settings = plan.settings
    pool = pool.in_content_order(settings.seed)
    classes = pool.classes()
    catalogue, groups = pool.catalogue(classes), pool.groups()
    warn_of_conflicts(catalogue, classes)
    check_classes(classes, catalogue.labels, groups, LEAST_A_CLASS)
    job = plan.job(runner, pool)
    gallery, machine, _ = runner.persist(lambda: fit_kernel(job, catalogue.labels, groups))
    return Model(settings, classes, job.framing, catalogue, plan.outside.backbone, gallery, machine)
