"""Maps as GDAL reads them, and the formats that need the extra `geo`."""

import json

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio import features, warp

from kscm_dask import map_raster
from kscm_dask.api.train import train
from tests.map_scenes import NAMES, picture, regions

TRUTH = regions(1, (300, 340))
# A coordinate system without a code, on a turned grid
CRS = rasterio.CRS.from_proj4("+proj=lcc +lat_0=33 +lon_0=-79 +lat_1=36 +lat_2=34 +ellps=GRS80 +units=m")
PLACE = (
    rasterio.Affine.translation(6000, 9000) * rasterio.Affine.rotation(20) * rasterio.Affine.scale(30, -30)
)


@pytest.fixture(scope="module")
def model():
    return train([picture(TRUTH)], masks=[TRUTH], keywords=NAMES, scale=1)


@pytest.mark.parametrize("name", ["scene.tif", "scene.vrt"])
def test_a_known_point_lands_on_its_coordinates(model, tmp_path, name):
    profile = {"height": 300, "width": 340, "count": 3, "dtype": "uint8", "crs": CRS, "transform": PLACE}
    with rasterio.open(tmp_path / "scene.tif", "w", **profile) as scene:
        scene.update_tags(AREA_OR_POINT="Point")
        scene.write(np.moveaxis(picture(TRUTH), 2, 0))
    rasterio.shutil.copy(tmp_path / "scene.tif", tmp_path / "scene.vrt", driver="VRT")
    labels = map_raster(model, tmp_path / name, [tmp_path / "map.tif", tmp_path / "map.geojson"]).labels
    assert np.mean(labels == TRUTH) > 0.95
    with rasterio.open(tmp_path / "map.tif") as found:
        assert (found.crs, found.nodata, found.overviews(1)) == (CRS, 255, [2])
        assert found.xy(17, 250) == pytest.approx(PLACE * (250.5, 17.5), abs=1e-6)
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
