"""Drawn scenes whose every pixel has a known label, for the tests of maps."""

import json

import cv2
import numpy as np
import tifffile

NAMES = ["field", "forest", "water"]
COLOURS = np.array([(170, 160, 90), (40, 110, 50), (30, 60, 140)])
ROUGHNESS = np.array([6, 25, 2])
EAST, NORTH = 500_000.0, 4_000_000.0  # the top left corner, in UTM zone 33 N


def regions(seed, shape, grain=48):
    """Labels in blobs about `grain` pixels across."""
    coarse = np.random.default_rng(seed).random((shape[0] // grain + 2, shape[1] // grain + 2, 3))
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC).argmax(axis=2).astype(np.uint8)


def picture(labels, seed=0):
    noise = np.random.default_rng(seed).standard_normal(labels.shape) * ROUGHNESS[labels]
    return np.clip(COLOURS[labels] + noise[..., None], 1, 255).astype(np.uint8)


def feature(kind, coordinates, **properties):
    return {
        "type": "Feature",
        "geometry": {"type": kind, "coordinates": coordinates},
        "properties": properties,
    }


def rectangle(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def save_geojson(path, features, **more):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **more}))
    return path


def save_geotiff(path, samples, metres=10.0, nodata=None, **options):
    keys = (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, 32633)
    tags = [
        (33550, "d", 3, (metres, metres, 0)),
        (33922, "d", 6, (0, 0, 0, EAST, NORTH, 0)),
        (34735, "H", 16, keys),
    ]
    tags += [] if nodata is None else [(42113, "s", 0, str(nodata))]
    if samples.ndim == 3:
        options |= {"photometric": "rgb" if samples.shape[2] == 3 else "minisblack", "planarconfig": "contig"}
    tifffile.imwrite(path, samples, tile=(64, 64), extratags=tags, metadata=None, **options)
    return path
