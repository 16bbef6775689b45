"""Large sets, landmarks and more workers."""

import pickle
import re
import shutil
import time
from pathlib import Path

import numpy as np
import sets
from harness import Bench, kscm, main, report, standing_cluster

from kscm_dask.compute.batching import batches
from kscm_dask.config import make_settings
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.pairwise import tile_size
from kscm_dask.pipeline.sizes import training_bytes
from kscm_dask.runtime.graphs import Guard, mapped_bag
from kscm_storage.sources import Source


def _tiles(bench: Bench, count: int) -> Path:
    return sets.crops(bench.data / "corel8", bench.scratch / str(count), bench.size(count, 16), seed=count)


def train(bench: Bench) -> None:
    small, big = (
        kscm("train", _tiles(bench, count), "-o", bench.scratch / "model") for count in (5000, 50_000)
    )
    about = f"train on 5,000 ({small.seconds:.0f} s) and 50,000 ({big.seconds:.0f} s)"
    report(about, f"{big.seconds / small.seconds:.1f}x", "at most 12x")
    report("  peak memory at 50,000", f"{big.peak_bytes / 1e9:.2f} GB", "at most 6")


def predict(bench: Bench) -> None:
    kscm("train", _tiles(bench, 5000), "-o", model := bench.scratch / "model")
    few, many = (
        kscm("predict", model, _tiles(bench, n), "-o", bench.scratch / "out.csv") for n in (10_000, 100_000)
    )
    report("predict on 10,000 and 100,000: time", f"{few.seconds:.0f} s, {many.seconds:.0f} s")
    report("  peak memory", f"{few.peak_bytes / 1e9:.2f}, {many.peak_bytes / 1e9:.2f} GB", "within 10%")


def landmarks(bench: Bench) -> None:
    """Crops for training and for testing come from different images."""
    train = sets.crops(bench.scenes[1], bench.scratch / "train", bench.size(8192, 12))
    protocols = {
        "8,192 crops of Scene-15": (
            4096,
            train,
            "--test",
            sets.crops(bench.scenes[0], bench.scratch / "test", bench.size(4500, 4)),
        ),
        "2,985 images of Scene-15": (1492, bench.scenes[1], "--test", bench.scenes[0]),
    }
    for name, (count, *protocol) in protocols.items():
        exact, approximate = (
            100 * bench.evaluate(*protocol, *options, "--work", bench.scratch / "work")["balanced_accuracy"]
            for options in ((), ("--exact-limit", 1, "--landmarks", bench.size(count, 4)))
        )
        report(
            f"{name}: exact, and on {count} landmarks", f"{exact:.1f}, {approximate:.1f}", "within 1 point"
        )


def workers(bench: Bench) -> None:
    """As the threads of a local run, and as the processes of a standing one."""

    def seconds(*options: object) -> list[float]:
        log = kscm("kernel", *bench.scenes, "-o", bench.scratch / "store", "--verbose", *options).stderr
        shutil.rmtree(bench.scratch / "store")
        return [
            float(re.findall(rf"{stage} .* ([\d.]+) s", log)[-1])
            for stage in ("adapt-images", "kernel-tiles")
        ]

    def standing(count: int) -> list[float]:
        with standing_cluster(bench.scratch, count) as address:
            return seconds("--scheduler", address)

    for kind, timed in (("threads", lambda count: seconds("--workers", count)), ("processes", standing)):
        for stage, one, two in zip(("Adaptation", "Kernel"), timed(1), timed(2), strict=True):
            report(
                f"{stage}, all of Scene-15, 1 and 2 {kind}: {one:.1f} s, {two:.1f} s",
                f"{one / max(two, 0.1):.2f}x",
                "1.8x",
            )


def graph(bench: Bench) -> None:
    count, settings = bench.size(1_000_000, 1000), make_settings({})
    names = (f"s3://bucket/photos/class{number % 100}/{number}.jpg" for number in range(count))
    images = [ImageRef(Source(name, name, name, "label")) for name in names]
    for image in images:
        image.key = image.pixel_hash = f"{id(image):032x}"
    began = time.perf_counter()
    bag = mapped_bag("adapt-images", Guard(""), len, batches(images), ())
    size = len(pickle.dumps(dict(bag.dask)))
    report(
        "The adaptation graph for 1,000,000 images, built and pickled",
        f"{time.perf_counter() - began:.1f} s",
        "under 10",
    )
    report("  its tasks and size", f"{bag.npartitions}, {size / 1e6:.0f} MB")
    report(
        "  kernel tiles",
        -(-count // tile_size(count)) * -(-settings.landmarks // tile_size(settings.landmarks)),
    )
    report(
        "  estimated driver memory and workspace",
        "{:.0f} GB, {:.0f} GB".format(*np.divide(training_bytes(settings, count, 100), 1e9)),
    )


if __name__ == "__main__":
    main(__doc__, train, predict, landmarks, workers, graph)
