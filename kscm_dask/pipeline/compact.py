"""Making a model that predicts from one vector a class, and keeps no image's model."""

from dataclasses import replace

from kscm_dask.config import Settings
from kscm_dask.divergence.compact import fold
from kscm_dask.divergence.tile import from_triangle
from kscm_dask.errors import SettingsError
from kscm_dask.learn import splits
from kscm_dask.model.records import Compact, Model


def check_compact(settings: Settings, images: int) -> None:
    if settings.compact and images > settings.exact_limit:
        raise SettingsError(
            f"--compact needs the exact SVM, so at most {settings.exact_limit} images (--exact-limit)"
        )


def make_compact(model: Model) -> Model:
    gallery, machine, catalogue = model.gallery, model.machine, model.catalogue
    assert gallery is not None and gallery.pairs is not None and machine is not None
    space, groups = gallery.space, splits.join_groups(catalogue.groups, catalogue.looks)
    divergences = from_triangle(gallery.pairs, len(groups))
    folded = fold(
        divergences, gallery.signatures, space.metric, machine, catalogue.labels, groups, gallery.typicality
    )
    return replace(model, gallery=None, machine=None, compact=Compact(space.encoder, space.symmetry, folded))
