"""Keywords on an image's own pixels, and maps of large rasters."""

import json
import logging
from contextlib import nullcontext

import cv2
import numpy as np
import pytest
import tifffile
import zarr

from kscm_dask import KSCMError, evaluate, map_raster
from kscm_dask.api.annotate import annotate
from kscm_dask.api.models import info
from kscm_dask.api.predict import predict
from kscm_dask.api.request import watched
from kscm_dask.api.train import train
from kscm_dask.images.readers import open_raster
from kscm_dask.keywords import fit, windows
from kscm_dask.keywords.edges import follow_edges
from kscm_dask.pipeline import cutting, images, mapping
from tests.map_scenes import (
    EAST,
    NAMES,
    NORTH,
    feature,
    picture,
    rectangle,
    regions,
    save_geojson,
    save_geotiff,
)
from tests.runs import SMALL, at_stage, chunks, flip_a_bit, kscm, stamps

TRUTH = regions(1, (523, 610))
TILES = np.kron(regions(2, (9, 11), grain=4), np.ones((32, 32), np.uint8))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A scene, and a model of its keywords that has learned from one other raster."""
    folder = tmp_path_factory.mktemp("maps")
    save_geotiff(folder / "scene.tif", picture(TRUTH))
    labels = regions(0, (400, 400))
    raster, masks = (
        save_geotiff(folder / "train.tif", picture(labels)),
        save_geotiff(folder / "mask.tif", labels),
    )
    train(raster, masks=masks, keywords=NAMES, scale=1).save(folder / "keywords.kscm")
    return folder


@pytest.fixture(scope="module")
def tile_model(folder):
    labels = np.repeat([0, 1, 2], 5)
    tiles = [
        save_geotiff(folder / f"tile{at}.tif", picture(np.full((32, 32), label), at))
        for at, label in enumerate(labels)
    ]
    save_geotiff(folder / "tiles.tif", picture(TILES))
    return train(tiles, [NAMES[label] for label in labels], **SMALL)


@pytest.fixture(scope="module")
def whole(folder):
    return map_raster(folder / "keywords.kscm", folder / "scene.tif")


def test_a_map_is_right_and_its_areas_are_true(folder, whole):
    assert np.mean(whole.labels == TRUTH) > 0.97
    for name, pixels in zip(NAMES, np.bincount(TRUTH.ravel()), strict=True):
        assert whole.areas[name]["square_metres"] == pytest.approx(100 * pixels, rel=0.03)
    np.testing.assert_array_equal(
        annotate(folder / "keywords.kscm", [folder / "scene.tif"])[0].mask, whole.labels
    )


def test_areas_in_longitude_and_latitude_shrink_towards_the_pole(tmp_path):
    truth = np.repeat(np.uint8([0, 1]), 32 * 64).reshape(64, 64)  # from 64° north to the equator
    keys = (1, 1, 0, 2, 1024, 0, 1, 2, 2048, 0, 1, 4326)
    tags = [(33550, "d", 3, (1, 1, 0)), (33922, "d", 6, (0, 0, 0, 0, 64, 0)), (34735, "H", 12, keys)]
    tifffile.imwrite(raster := tmp_path / "a.tif", picture(truth), extratags=tags)
    areas = map_raster(train([picture(truth)], masks=[truth], keywords=NAMES[:2], scale=1), raster).areas
    zones = -np.diff(np.sin(np.radians([64, 32, 0]))) * np.radians(64) * 6_371_000**2
    for name, zone in zip(NAMES, zones, strict=False):
        assert areas[name]["square_metres"] == pytest.approx(zone, rel=0.02)
        assert areas[name]["share"] == pytest.approx(zone / zones.sum(), rel=0.02)


@pytest.mark.parametrize(("side", "workers"), [(24, 1), (34, 3)])
def test_windows_and_workers_leave_no_trace(folder, whole, monkeypatch, side, workers):
    monkeypatch.setattr(windows, "SIDE", side)
    found = map_raster(folder / "keywords.kscm", folder / "scene.tif", n_jobs=workers)
    np.testing.assert_array_equal(found.labels, whole.labels)


def test_a_stopped_run_resumes_to_the_same_map(folder, whole, tmp_path, monkeypatch):
    def stop():
        raise KeyboardInterrupt

    monkeypatch.setattr(windows, "SIDE", 24)
    arguments, options = (folder / "keywords.kscm", folder / "scene.tif"), {"work": tmp_path, "n_jobs": 1}
    progress = at_stage("map-windows", stop, after_a_task=True)
    with pytest.raises(KeyboardInterrupt), watched(lambda: nullcontext(progress)):
        map_raster(*arguments, **options)
    before = stamps(tmp_path, "map-windows")
    assert 0 < len(before) < 12
    np.testing.assert_array_equal(map_raster(*arguments, **options).labels, whole.labels)
    assert before.items() <= stamps(tmp_path, "map-windows").items()
    flip_a_bit(chunks(tmp_path, "map-windows")[0])
    np.testing.assert_array_equal(map_raster(*arguments, **options).labels, whole.labels)


def test_the_command_writes_each_format(folder, whole, tmp_path):
    targets = [part for suffix in ("tif", "png", "zarr") for part in ("-o", tmp_path / f"map.{suffix}")]
    summary = json.loads(
        kscm("map", folder / "keywords.kscm", folder / "scene.tif", *targets, "--json").stdout
    )
    assert summary["areas"] == whole.areas
    with tifffile.TiffFile(tmp_path / "map.tif") as tiff:
        np.testing.assert_array_equal(tiff.pages[0].asarray(), whole.labels)
        assert [page.shape for page in tiff.pages] == [(523, 610), (262, 305), (131, 153)]
    store = zarr.open_group(tmp_path / "map.zarr", mode="r")
    np.testing.assert_array_equal(store["labels"], whole.labels)
    np.testing.assert_allclose(store["probabilities"][:].sum(axis=0), np.ones((66, 77)), atol=0.01)
    assert cv2.imread(str(tmp_path / "map.png")).shape[1] > 1024
    map_raster(folder / "keywords.kscm", folder / "scene.tif", targets[1::2])  # its own files may be replaced


@pytest.mark.parametrize(
    ("name", "cause"), [("train.tif", "not a kscm map"), ("scene.tif", "itself"), ("a.jpg", "end in")]
)
def test_a_map_replaces_no_other_file(folder, name, cause):
    with pytest.raises(KSCMError, match=cause):
        map_raster(folder / "keywords.kscm", folder / "scene.tif", folder / name)


def test_nodata_is_left_out(folder, tmp_path):
    pixels = picture(TRUTH)
    pixels[:, :101] = 0
    found = map_raster(folder / "keywords.kscm", save_geotiff(tmp_path / "cut.tif", pixels, nodata=0))
    np.testing.assert_array_equal(found.labels == 255, ~pixels.any(axis=2))
    assert np.mean(found.labels[:, 101:] == TRUTH[:, 101:]) > 0.95


def test_ome_zarr_gives_the_map_of_the_tiff(folder, whole, tmp_path):
    axes = [{"name": name} for name in "tcyx"]
    group = zarr.open_group(
        tmp_path / "a.zarr",
        attributes={"ome": {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}]}},
    )
    group.create_array("0", data=np.moveaxis(picture(TRUTH), 2, 0)[None], chunks=(1, 1, 256, 256))
    np.testing.assert_array_equal(
        map_raster(folder / "keywords.kscm", tmp_path / "a.zarr").labels, whole.labels
    )
    model = train(tmp_path / "a.zarr", masks=[TRUTH], keywords=NAMES, scale=1)
    assert np.mean(map_raster(model, folder / "scene.tif").labels == TRUTH) > 0.97


def test_one_raster_is_evaluated_on_parts_that_are_held_out(folder):
    result = evaluate(folder / "train.tif", masks=folder / "mask.tif", keywords=NAMES, scale=1, folds=2)
    assert result.to_dict()["mean_iou"] > 0.9


def test_tiles_follow_the_ground_resolution_and_land_in_place(folder, tile_model, tmp_path):
    finer = save_geotiff(tmp_path / "finer.tif", picture(TILES).repeat(2, 0).repeat(2, 1), metres=5)
    found = map_raster(tile_model, finer, tmp_path / "map.tif")
    np.testing.assert_array_equal(found.labels, TILES[::32, ::32])
    with (tmp_path / "map.tif").open("rb") as file:
        place = open_raster(file).georeference
    assert (place.transform, place.epsg) == ((320, 0, EAST, 0, -320, NORTH), 32633)


def test_a_map_of_tiles_does_not_depend_on_the_windows(folder, tile_model, tmp_path, monkeypatch):
    map_raster(tile_model, folder / "tiles.tif", tmp_path / "a.zarr", stride=24)
    monkeypatch.setattr(mapping, "WINDOW_TILES", 5)
    monkeypatch.setattr(mapping, "SMOOTHED_SIDE", 7)
    map_raster(tile_model, folder / "tiles.tif", tmp_path / "b.zarr", stride=24)
    first, second = (zarr.open_array(tmp_path / name / "probabilities")[:] for name in ("a.zarr", "b.zarr"))
    np.testing.assert_allclose(first, second, atol=0.005)


def test_the_glass_of_a_slide_is_skipped(tile_model, tmp_path):
    pixels = picture(TILES)
    pixels[:128] = 242
    tifffile.imwrite(
        tmp_path / "a.svs", pixels, tile=(64, 64), description="Aperio Image Library", metadata=None
    )
    labels = map_raster(tile_model, tmp_path / "a.svs").labels
    assert (labels[:4] == 255).all()
    np.testing.assert_array_equal(labels[4:], TILES[128::32, ::32])


def test_predict_points_to_map(folder, tile_model, caplog):
    with caplog.at_level(logging.WARNING, "kscm"):
        predict(tile_model, [folder / "tile0.tif"])
        assert "kscm map" not in caplog.text
        predict(tile_model, [folder / "tiles.tif"])
    assert "kscm map" in caplog.text


def test_keywords_of_whole_pictures_slide_too(folder, monkeypatch):
    masks = [regions(seed, (160, 160)) for seed in range(3)]
    model = train([picture(mask) for mask in masks], masks=masks, keywords=NAMES, scale="fit", side=160)
    monkeypatch.setattr(mapping, "WINDOW_TILES", 8)
    assert np.mean(map_raster(model, folder / "scene.tif").labels == TRUTH) > 0.95


@pytest.mark.parametrize(("name", "count"), [("scribbles.tif", 2), ("scribbles.png", 9)])
def test_a_large_raster_is_learned_from_the_windows_with_scribbles(
    folder, tmp_path, monkeypatch, name, count
):
    monkeypatch.setattr(cutting, "LARGE", 1e5)
    monkeypatch.setattr(cutting, "SIDE", 256)
    scribbles = np.full_like(TRUTH, 200)
    scribbles[20:250:40, :500] = TRUTH[20:250:40, :500]
    save_geotiff(tmp_path / "scribbles.tif", scribbles, nodata=200)
    cv2.imwrite(str(tmp_path / "scribbles.png"), scribbles)
    model = train(folder / "scene.tif", masks=tmp_path / name, keywords=NAMES, unlabelled=200, scale=1)
    assert len(model.model.catalogue.names) == count
    assert model.model.footprint.pixel_metres == pytest.approx(10)
    assert np.mean(map_raster(model, folder / "scene.tif").labels == TRUTH) > 0.92


def test_slides_are_learned_from_the_windows_with_polygons(tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "SIDE", 128)
    monkeypatch.setattr(images, "SMALL_FILE", 1000)  # as real windows are far larger than these
    truth = np.zeros((256, 384), np.uint8)
    truth[:, 100:] = 1
    shapes = [
        feature("Polygon", [rectangle(left, 10, right, 100)], classification={"name": name})
        for name, left, right in (("field", 10, 98), ("forest", 102, 200))
    ]
    for seed in range(2):
        tifffile.imwrite(
            tmp_path / f"{seed}.svs",
            picture(truth, seed),
            tile=(64, 64),
            description="Aperio ",
            metadata=None,
        )
        save_geojson(tmp_path / f"{seed}.geojson", shapes)
    model = train(tmp_path, masks=tmp_path, scale=1)
    assert [len(set(each)) for each in (model.model.catalogue.names, model.model.catalogue.groups)] == [4, 2]
    assert np.mean(map_raster(model, tmp_path / "0.svs").labels == truth) > 0.97


@pytest.fixture(scope="module")
def roads():
    """Faint lines, about as wide as a block, on a noisy ground."""

    def draw(seed, side):
        random, mask = np.random.default_rng(seed), np.zeros((side, side), np.uint8)
        for ends in random.integers(side, size=(side // 60, 2, 2)).tolist():
            cv2.line(mask, *ends, 1, 6)
        return np.clip(random.normal(100 + 25 * mask, 25), 0, 255).astype(np.uint8), mask

    return draw(0, 800), draw(1, 500)


def test_a_draft_leaves_no_seams_and_thin_lines_keep_their_area(roads, tmp_path, monkeypatch):
    (pixels, mask), (scene, truth) = roads
    monkeypatch.setattr(fit, "_FEW_BLOCKS", 5000)
    (model := train([pixels], masks=[mask], keywords=NAMES[:2], scale=1)).save(tmp_path / "a.kscm")
    assert model.model.keywords.annotator.draft is not None
    found = map_raster(model, raster := save_geotiff(tmp_path / "scene.tif", scene)).labels
    assert found.sum() / truth.sum() == pytest.approx(1, abs=0.15)
    assert np.sum(found & truth) / np.sum(found | truth) > 0.7
    monkeypatch.setattr(windows, "SIDE", 20)
    np.testing.assert_array_equal(map_raster(tmp_path / "a.kscm", raster).labels, found)


def test_auto_finds_that_small_things_need_the_own_pixels(tmp_path):
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    for seed in range(2):
        cv2.imwrite(str(tmp_path / f"masks/{seed}.png"), labels := regions(seed, (720, 720), grain=30))
        cv2.imwrite(str(tmp_path / f"images/{seed}.png"), picture(labels))
    train(tmp_path, masks=tmp_path / "masks", keywords=NAMES).save(model := tmp_path / "a.kscm")
    assert info(model)["fitted"]["scale"] == 1
    assert evaluate(tmp_path / "images", model=model, masks=tmp_path / "masks").to_dict()["mean_iou"] > 0.85


def test_auto_finds_a_scale_at_which_hairlines_keep_their_area():
    random, mask = np.random.default_rng(0), np.zeros((96, 96), np.uint8)
    for ends in random.integers(96, size=(5, 2, 2)).tolist():
        cv2.line(mask, *ends, 1)
    pixels = np.clip(random.normal(150 - 60.0 * mask, 8), 0, 255).astype(np.uint8)
    model = train([pixels], masks=[mask], keywords=NAMES[:2])
    assert model.model.keywords.annotator.scale == 8
    found = windows.label_image(model.model.keywords.annotator, pixels.T.copy(), np.ones(1))[1].T
    assert np.sum(found & mask) / np.sum(found | mask) > 0.9


def test_a_boundary_follows_an_edge_inside_a_block():
    pixels = np.tile(np.where(np.arange(32) < 14, 30, 220).astype(np.uint8), (8, 1))
    posteriors = np.array([[[1, 0], [0.6, 0.4], [0, 1], [0, 1]]])
    assert (follow_edges(posteriors, pixels) == (pixels > 100)).all()
