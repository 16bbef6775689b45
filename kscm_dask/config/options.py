"""The parameters that a model does not store: where the work runs, and how the inputs are laid out."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from kscm_dask.config.declaring import About

NO_POOL = "none"

_running = partial(About, section="Running")
_listing = partial(About, section="Finding images", metavar="NAME")
_masks = partial(About, section="Block keywords", scope="learning")


@dataclass(frozen=True)
class RunOptions:
    """How one call finds its images and runs."""

    n_jobs: Annotated[
        int | None, _running("Cores to use; all that we may, by default.", metavar="N", option="workers")
    ] = None
    scheduler: Annotated[str | None, _running("Run on this Dask cluster.", metavar="ADDRESS")] = None
    scheduler_file: Annotated[
        str | None,
        _running("Run on the Dask cluster whose scheduler wrote this file.", metavar="FILE", is_place=True),
    ] = None
    work: Annotated[
        str | None, _running("A workspace to keep, for resuming and reuse.", metavar="STORE", is_place=True)
    ] = None
    device: Annotated[str, _running("Where a pretrained network runs: cpu or cuda.", metavar="NAME")] = "cpu"
    skip_unreadable: Annotated[bool, About("Go on without images that cannot be read.", "Reading images")] = (
        False
    )
    path_column: Annotated[str | None, _listing("The column of a list that names the files.")] = None
    label_column: Annotated[
        str | None, _listing("The column of a list, or the property of shapes, that holds the labels.")
    ] = None
    group_column: Annotated[
        str | None, _listing("The column whose images stay on one side of every split, or none.")
    ] = None
    images: Annotated[
        str | None, _listing("The folder that holds a list's files.", metavar="DIR", is_place=True)
    ] = None
    label_pattern: Annotated[
        str | None,
        _listing("Take labels from file names: the group 'label', and optionally 'group'.", metavar="REGEX"),
    ] = None


@dataclass(frozen=True)
class ExtraInputs:
    """What training can learn from beside the labelled images. Python may pass arrays and lists here."""

    reference: Annotated[
        Any,
        About(
            "Fit the reference model to these images, which need no labels.",
            "Learning",
            "features",
            ("svm", "dthmm"),
            metavar="INPUT",
            is_place=True,
        ),
    ] = None
    pool: Annotated[
        Any,
        About(
            "Unlabelled images to learn from too, or none; by default, those that suggest chose from.",
            "Learning",
            "learning",
            metavar="INPUT",
            is_place=True,
        ),
    ] = None
    masks: Annotated[
        Any,
        _masks(
            "What each pixel shows: a folder of masks, or a file of annotations.",
            metavar="DIR",
            is_place=True,
        ),
    ] = None
    keywords: Annotated[Any, _masks("The names of the masks' values.", metavar="FILE", is_place=True)] = None
    unlabelled: Annotated[Any, _masks("The value or colour in the masks to ignore.", metavar="VALUE")] = None
