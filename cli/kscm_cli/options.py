"""The options that several commands share, in groups that a command takes as one parameter."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

from kscm_dask.config import GRID_CUES, Adaptation, Divergence, Loss, Method, Preset, Projection, Symmetry

Data = Annotated[
    list[str], Argument(metavar="DATA...", help="Folders of class folders, or CSV lists with path and label.")
]
Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Images, folders or CSV lists.")]
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model file.")]
ModelOutput = Annotated[str, Option("--output", "-o", metavar="MODEL", help="The model file to write.")]
Report = Annotated[str | None, Option(metavar="FILE.html", help="Also write a self-contained page.")]


def _in(panel: str) -> Callable[..., Any]:
    return lambda text, *names, **more: Option(
        *names, help=text, rich_help_panel=panel, show_default=False, **more
    )


running, reading, learning = _in("Running"), _in("Reading images"), _in("Learning")
kernel, spatial = _in("The kernel method"), _in("Spatial HMMs and block keywords")


@dataclass(frozen=True)
class Run:
    workers: Annotated[
        int | None, running("Cores to use; all that we may, by default.", min=1, metavar="N")
    ] = None
    scheduler: Annotated[
        str | None, running("Run on this Dask cluster.", envvar="DASK_SCHEDULER_ADDRESS", metavar="ADDRESS")
    ] = None
    work: Annotated[str | None, running("A workspace to keep, for resuming and reuse.", metavar="STORE")] = (
        None
    )
    config: Annotated[str | None, running("Settings, which options override.", metavar="FILE.toml")] = None
    device: Annotated[str | None, running("Where the deep preset's network runs: cpu or cuda.")] = None
    backbone: Annotated[str | None, running("The deep preset's network: a hub name or a folder.")] = None
    seed: Annotated[int | None, running("Decides every random choice; 0 by default.", min=0)] = None
    json: Annotated[bool, running("Print one JSON object.", "--json")] = False
    verbose: Annotated[bool, running("Show tracebacks.", "--verbose")] = False
    skip_unreadable: Annotated[
        bool, reading("Go on without images that cannot be read.", "--skip-unreadable")
    ] = False
    bands: Annotated[str | None, reading("One or three bands, counted from 1.", metavar="4,3,2")] = None
    max_megapixels: Annotated[float | None, reading("Refuse larger images; 250 by default.")] = None


@dataclass(frozen=True)
class Features:
    """What decides the divergence between two images."""

    preset: Annotated[Preset | None, learning("A named set of settings.")] = None
    symmetry: Annotated[
        Symmetry | None, learning("Use full for images that have no up; auto by default.")
    ] = None
    side: Annotated[int | None, learning("Work at about side x side pixels; at most 256 by default.")] = None
    reference: Annotated[
        list[str] | None, learning("Fit the reference model to these images.", metavar="INPUT")
    ] = None
    cues: Annotated[str | None, kernel(f"Any of {', '.join(GRID_CUES)}.", metavar="A,B")] = None
    weights: Annotated[str | None, kernel("Fix the weights of cues, layout or joint.", metavar="A=1,B=2")] = (
        None
    )
    projection: Annotated[Projection | None, kernel("Ignore image quality; auto by default.")] = None
    divergence: Annotated[Divergence | None, kernel("The form of the KL divergence.")] = None
    adaptation: Annotated[Adaptation | None, kernel("Relevance MAP, or the paper's equation 24.")] = None
    states: Annotated[int | None, kernel("Hidden states.")] = None
    gaussians: Annotated[int | None, kernel("Gaussians for each state and cue.")] = None
    em_steps: Annotated[int | None, kernel("EM steps on each image.")] = None


@dataclass(frozen=True)
class Learning:
    method: Annotated[Method | None, learning("The kind of classifier; kernel by default.")] = None
    loss: Annotated[Loss | None, kernel("The SVM's loss; squared by default.")] = None
    gamma: Annotated[float | None, kernel("Fix the kernel's inverse width.")] = None
    C: Annotated[float | None, kernel("Fix the SVM's penalty.", "--C", "-C")] = None
    compact: Annotated[
        bool, kernel("A small model that predicts, but cannot add or search.", "--compact")
    ] = False
    exact_limit: Annotated[int | None, kernel("Use landmarks above this many images; 12000 by default.")] = (
        None
    )
    landmarks: Annotated[int | None, kernel("How many landmark images; 4096 by default.")] = None
    block_sizes: Annotated[str | None, spatial("In pixels of a 384 x 256 image.", metavar="32,48,64")] = None
    kernel_votes: Annotated[bool, spatial("Let the kernel SVM vote in the combiner.", "--kernel-votes")] = (
        False
    )
    table_share: Annotated[
        float | None, spatial("Keep this share of the images for the accuracy tables.")
    ] = None
    masks: Annotated[str | None, spatial("PNG files with a keyword index for each pixel.", metavar="DIR")] = (
        None
    )
    keywords: Annotated[str | None, spatial("One keyword a line, for indices from 0.", metavar="FILE")] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each field of a dataclass parameter as an option of its own."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation for each in parameters if dataclasses.is_dataclass(each.annotation)
    }
    flat = [each for each in parameters if each.name not in groups]
    flat += [field for group in groups.values() for field in inspect.signature(group).parameters.values()]

    @functools.wraps(command)
    def regrouped(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(
                **{field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            )
        command(**values)

    signature = inspect.Signature([each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in flat])
    regrouped.__signature__ = signature  # type: ignore[attr-defined]
    regrouped.__annotations__ = {each.name: each.annotation for each in flat}
    return regrouped
