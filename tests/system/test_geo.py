"""Maps as GDAL reads them, the formats that need the extra `geo`, and maps on S3 or after a kill."""

import io
import json

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapefile
import tifffile
import zarr
from rasterio import features, warp

from kscm_dask import map_raster
from kscm_dask.api.train import train
from kscm_storage.raster_versions import raster_version
from kscm_storage.sources import Source
from tests.files import find_masks
from tests.map_scenes import NAMES, feature, picture, regions, save_geojson, save_geotiff
from tests.runs import KSCM, chunks, stamps
from tests.system.parts import Process

TRUTH = regions(1, (300, 340))
# A coordinate system without a code, on a turned grid
CRS = rasterio.CRS.from_proj4("+proj=lcc +lat_0=33 +lon_0=-79 +lat_1=36 +lat_2=34 +ellps=GRS80 +units=m")
PLACE = (
    rasterio.Affine.translation(6000, 9000) @ rasterio.Affine.rotation(20) @ rasterio.Affine.scale(30, -30)
)


@pytest.fixture(scope="module")
def model():
    return train([picture(TRUTH)], masks=[TRUTH], keywords=NAMES, scale=1)


def write_scene(path, top=0):
    """Write the scene from some row on as a GeoTIFF, and a VRT of it."""
    place = PLACE @ rasterio.Affine.translation(0, top)
    profile = {
        "height": 300 - top,
        "width": 340,
        "count": 3,
        "dtype": "uint8",
        "crs": CRS,
        "transform": place,
    }
    with rasterio.open(path, "w", **profile) as scene:
        scene.update_tags(AREA_OR_POINT="Point")
        scene.write(np.moveaxis(picture(TRUTH)[top:], 2, 0))
    rasterio.shutil.copy(path, path.with_suffix(".vrt"), driver="VRT")


@pytest.mark.parametrize("name", ["scene.tif", "scene.vrt"])
def test_a_known_point_lands_on_its_coordinates(model, tmp_path, name):
    write_scene(tmp_path / "scene.tif")
    labels = map_raster(model, tmp_path / name, [tmp_path / "map.tif", tmp_path / "map.geojson"]).labels
    assert np.mean(labels == TRUTH) > 0.95
    with rasterio.open(tmp_path / "map.tif") as found:
        assert (found.crs, found.nodata, found.overviews(1)) == (CRS, 255, [2])
        assert found.xy(17, 250) == pytest.approx(PLACE @ (250.5, 17.5), abs=1e-6)
        assert found.tags(1)["CLASS_2"] == "water"
        assert len({found.colormap(1)[label] for label in range(3)}) == 3
    shapes = [
        (warp.transform_geom("EPSG:4326", CRS, each["geometry"]), NAMES.index(each["properties"]["name"]))
        for each in json.loads((tmp_path / "map.geojson").read_text())["features"]
    ]
    np.testing.assert_array_equal(features.rasterize(shapes, labels.shape, 9, transform=PLACE), labels)


def test_the_polygons_of_a_plain_image_are_in_its_pixels(model, tmp_path):
    from PIL import Image

    Image.fromarray(picture(TRUTH)).save(tmp_path / "a.png")
    labels = map_raster(model, tmp_path / "a.png", tmp_path / "map.geojson").labels
    found = json.loads((tmp_path / "map.geojson").read_text())["features"]
    shapes = [(each["geometry"], NAMES.index(each["properties"]["classification"]["name"])) for each in found]
    np.testing.assert_array_equal(features.rasterize(shapes, labels.shape, 9), labels)


def test_polygons_are_placed_by_the_georeference(model, tmp_path):
    write_scene(scene := tmp_path / "scene.tif")
    labels = map_raster(model, scene, in_degrees := tmp_path / "map.geojson").labels
    shapes = [
        (warp.transform_geom("EPSG:4326", "EPSG:3857", each["geometry"]), each["properties"]["name"])
        for each in json.loads(in_degrees.read_text())["features"]
    ]
    projected = save_geojson(
        tmp_path / "mercator.geojson",
        [feature("Polygon", shape["coordinates"], cover=name) for shape, name in shapes],
        crs={"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::3857"}},
    )
    with shapefile.Writer(tmp_path / "areas") as writer:
        writer.field("label")
        for shape, name in shapes:
            writer.shape(shape)
            writer.record(name)
    (tmp_path / "areas.prj").write_text(rasterio.CRS.from_epsg(3857).to_wkt(version="WKT1_ESRI"))
    # One file serves several rasters. The second is the lower part of the first.
    write_scene(lower := tmp_path / "lower.tif", top=100)
    images = [Source(str(path), path.name, path.name) for path in (scene, lower)]
    for path in (in_degrees, projected, tmp_path / "areas.shp"):
        first, second = find_masks(str(path), images).of_image
        np.testing.assert_array_equal(first.read((300, 340)), labels)
        np.testing.assert_array_equal(second.read((200, 340)), labels[100:])
    again = train(tmp_path / "scene.vrt", masks=tmp_path / "areas.shp", scale=1)
    assert np.mean(map_raster(again, scene).labels == TRUTH) > 0.95


def test_a_map_is_read_from_s3_and_written_there_by_a_cluster(model, minio, bucket, cluster, tmp_path):
    write_scene(scene := tmp_path / "scene.tif")
    minio.files.put_file(str(scene), f"{bucket}/scene.tif")
    expected, names = map_raster(model, scene).labels, ["map.tif", "map.zarr", "map.geojson", "map.png"]
    targets = [f"{bucket}/{name}" for name in names]
    map_raster(model, f"{bucket}/scene.tif", targets, scheduler=cluster.address, work=f"{bucket}/work")
    np.testing.assert_array_equal(tifffile.imread(io.BytesIO(minio.files.cat_file(targets[0]))), expected)
    np.testing.assert_array_equal(zarr.open_array(f"{targets[1]}/labels", mode="r"), expected)
    assert json.loads(minio.files.cat_file(targets[2]))["features"]
    assert minio.files.cat_file(targets[3]).startswith(b"\x89PNG")
    before = raster_version(targets[1])
    assert raster_version(targets[1]) == before
    minio.files.pipe_file(f"{targets[1]}/labels/more", b"")
    assert raster_version(targets[1]) != before
    minio.files.put_file(str(tmp_path / "scene.vrt"), f"{bucket}/scene.vrt")
    np.testing.assert_array_equal(map_raster(model, f"{bucket}/scene.vrt").labels, expected)


def test_a_killed_map_resumes_to_the_same_map(model, tmp_path):
    model.save(tmp_path / "a.kscm")
    scene = save_geotiff(tmp_path / "scene.tif", np.tile(picture(TRUTH), (1, 40, 1)))
    command = (
        "map",
        tmp_path / "a.kscm",
        scene,
        "-o",
        tmp_path / "map.tif",
        "--work",
        tmp_path,
        "--workers",
        1,
    )
    with Process([*KSCM, *command], tmp_path / "log") as driver:
        driver.until(lambda: chunks(tmp_path, "map-windows"), "a window was stored", 0.002)
    before = stamps(tmp_path, "map-windows")
    found = map_raster(tmp_path / "a.kscm", scene, tmp_path / "map.tif", work=tmp_path)
    assert before.items() < stamps(tmp_path, "map-windows").items()
    np.testing.assert_array_equal(found.labels, map_raster(model, scene).labels)
