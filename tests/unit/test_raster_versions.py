"""A raster's version changes with any of its files."""

import pytest

from kscm_storage.raster_versions import raster_version

VRT = '<VRTDataset><SourceFilename relativeToVRT="{}">{}</SourceFilename></VRTDataset>'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.zarr/0/c").mkdir(parents=True)
    for name, content in {
        "a.zarr/0/c/0": "chunk",
        "part.tif": "pixels",
        "inner.vrt": VRT.format(0, tmp_path / "part.tif"),
        "outer.vrt": VRT.format(1, "inner.vrt"),
        "circle.vrt": VRT.format(1, "circle.vrt"),
        "gdal.vrt": VRT.format(0, "/vsizip/a.zip/part.tif"),
    }.items():
        (tmp_path / name).write_text(content)
    return tmp_path


@pytest.mark.parametrize(
    ("raster", "part"),
    [("part.tif", "part.tif"), ("outer.vrt", "part.tif"), ("a.zarr", "a.zarr/0/c/0"), ("circle.vrt",) * 2],
)
def test_the_version_stays_until_a_part_is_edited(folder, raster, part):
    before = raster_version(str(folder / raster))
    assert raster_version(str(folder / raster)) == before
    (folder / part).write_text((folder / part).read_text() + " ")
    assert raster_version(str(folder / raster)) != before


def test_a_source_that_cannot_be_checked_always_counts_as_changed(folder):
    assert raster_version(str(folder / "gdal.vrt")) != raster_version(str(folder / "gdal.vrt"))
