"""Images of any number of bands, each on its own scale."""

import numpy as np
import pytest
import tifffile

from kscm_dask import KSCMError, evaluate, map_raster
from kscm_dask.api.models import info
from kscm_dask.api.predict import predict
from kscm_dask.api.train import train
from tests.map_scenes import NAMES, regions, save_geotiff
from tests.runs import SMALL


def stack(labels, bands, seed):
    """Noise in all bands. Only the last holds the labels, at a thousandth of the others' scale."""
    random = np.random.default_rng(seed)
    samples = random.normal(20_000, 4000, (*labels.shape, bands))
    samples[..., -1] = 10 + 8 * labels + random.normal(0, 2, labels.shape)
    return samples.astype(np.uint16)


def write_set(folder, bands, write):
    for seed in range(20):
        (place := folder / ("train" if seed < 14 else "test") / "ab"[seed % 2]).mkdir(
            parents=True, exist_ok=True
        )
        write(place / f"{seed}.tif", stack(np.full((32, 32), seed % 2), bands, seed))
    return folder / "train", folder / "test"


def as_channels(path, samples):
    tifffile.imwrite(path, np.moveaxis(samples, 2, 0), imagej=True, metadata={"axes": "CYX"})


def as_rgba(path, samples):
    tifffile.imwrite(path, samples, photometric="rgb", extrasamples=["unassalpha"])


@pytest.mark.parametrize(("bands", "write"), [(2, as_channels), (4, as_rgba), (5, save_geotiff)])
def test_a_class_that_only_the_last_band_holds_is_learned(tmp_path, bands, write):
    training, test = write_set(tmp_path, bands, write)
    train(training, **SMALL).save(model := tmp_path / "a.kscm")
    result = evaluate(test, model=model)
    assert result.accuracy == 1
    assert "no picture" not in result.to_html()
    assert len(info(model)["fitted"]["band_ranges"]) == bands


def test_other_bands_or_units_are_refused_by_name(tmp_path):
    training, _ = write_set(tmp_path, 5, save_geotiff)
    samples = stack(np.zeros((32, 32)), 5, 0)
    save_geotiff(training / "a/rgb.tif", samples[..., :3])
    with pytest.raises(KSCMError, match=r"rgb\.tif: it has 3 bands, and the training images 5"):
        train(training, **SMALL)
    model = train(training, skip_unreadable=True, **SMALL)
    with pytest.raises(KSCMError, match=r"unit\.tif: .* save it on their scale"):
        predict(model, [save_geotiff(tmp_path / "unit.tif", samples / np.float32(65535))])


@pytest.mark.parametrize("scale", [1, 1.5, "fit"])
def test_a_keyword_that_only_the_fifth_band_holds_is_learned(tmp_path, scale):
    masks, truth = [regions(seed, (160, 160)) for seed in range(3)], regions(9, (200, 230))
    images = [stack(mask, 5, seed) for seed, mask in enumerate(masks)]
    train(images, masks=masks, keywords=NAMES, scale=scale, side=160).save(model := tmp_path / "a.kscm")
    found = map_raster(model, save_geotiff(tmp_path / "scene.tif", stack(truth, 5, 9)), tmp_path / "map.png")
    rows, columns = (((np.arange(side) + 0.5) / found.step).astype(int) for side in truth.shape)
    assert np.mean(found.labels[rows][:, columns] == truth) > 0.88
