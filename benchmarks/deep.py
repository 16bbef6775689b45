"""The deep preset beside the DINOv2 probe, on the same splits."""

import contextlib
import importlib.util
import io
import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import Bench, main, report

from kscm_dask.config import make_settings
from kscm_dask.learn import splits
from kscm_dask.pipeline.evaluate import on_random_splits
from kscm_dask.pipeline.images import Image
from kscm_dask.pipeline.survey import readable
from kscm_dask.pipeline.train import Plan, outside_for
from kscm_dask.runtime.session import session
from kscm_storage.sources import Source, list_labelled


def _probe(bench: Bench) -> Callable[[list[Source], list[Source]], float]:
    """The peer's own program, run on folders of links. Only its network's answers are remembered."""
    spec = importlib.util.spec_from_file_location("probe", bench.peers / "dinov2_probe.py")
    spec.loader.exec_module(peer := importlib.util.module_from_spec(spec))
    embed, known = peer.embed, {}

    def remembering(network: object, links: list[Path], bfloat16: bool) -> np.ndarray:
        paths = [link.resolve() for link in links]
        if new := [path for path in paths if path not in known]:
            known.update(zip(new, embed(network, new, bfloat16), strict=True))
        return np.stack([known[path] for path in paths])

    def accuracy(*parts: list[Source]) -> float:
        folders = [
            bench.scratch / f"{len(list(bench.scratch.iterdir()))}-{side}" for side in ("train", "test")
        ]
        for folder, sources in zip(folders, parts, strict=True):
            for number, source in enumerate(sources):
                (folder / source.label).mkdir(parents=True, exist_ok=True)
                (folder / source.label / f"{number}.jpg").symlink_to(source.url)
        sys.argv = ["probe", *map(str, folders)]
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()):
            peer.main()
        return json.loads(out.getvalue())["balanced_accuracy"]

    peer.embed = remembering
    return accuracy


def _compare(
    bench: Bench, name: str, folders: tuple[Path, ...], protocols: dict[tuple[int, int], str]
) -> None:
    """`protocols` maps (training images a class, splits) to the target."""
    settings, probe = make_settings({"preset": "deep", "seed": bench.seed}), _probe(bench)
    images = [Image(source) for source in list_labelled(list(map(str, folders))).sources]
    with session(str(bench.scratch / "work")) as runtime:
        pool = readable(runtime, images, settings, False).in_content_order(bench.seed)
        labels, groups = pool.labels(pool.classes()), pool.groups()
        for (count, repeats), target in protocols.items():
            ours = on_random_splits(
                runtime, pool, Plan(settings, outside_for(settings)), count, repeats
            ).summary()
            drawn = splits.repeated_draws(labels, groups, count, repeats, bench.seed)
            theirs = np.mean(
                [
                    probe(*([image.source for image in pool.take(side).images] for side in split))
                    for split in drawn
                ]
            )
            fewer = 1 - (1 - ours["balanced_accuracy"]) / (1 - theirs)
            figure = f"{100 * ours['balanced_accuracy']:.2f}, {100 * theirs:.2f}, {fewer:.0%}"
            report(f"{name}, {count} a class, {repeats} splits: ours, probe, fewer errors", figure, target)


def scenes(bench: Bench) -> None:
    few = dict.fromkeys([(20, 2), (10, 2), (5, 2)], "no worse")
    _compare(bench, "Scene-15", bench.scenes, {(100, 3): "97.2, and 30% fewer errors"} | few)


def corel(bench: Bench) -> None:
    _compare(bench, "corel50", (bench.data / "corel50",), {(80, 1): "fewer errors"})


def eurosat(bench: Bench) -> None:
    _compare(bench, "eurosat2k", (bench.data / "eurosat2k",), {(100, 2): "fewer errors"})


if __name__ == "__main__":
    main(__doc__, scenes, corel, eurosat)
