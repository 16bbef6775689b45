"""Decode every image below a folder, and compare the result with Pillow's or OpenCV's.

Usage: python benchmarks/formats.py FOLDER [--sheet FILE.png]
"""

import argparse
import io
import time
import warnings
from collections import Counter

import cv2
import numpy as np
import pi_heif
from PIL import Image, ImageCms, ImageDraw, ImageOps

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import KSCMError
from kscm_dask.images.decode import Reading, decode, survey
from kscm_storage.sources import iter_inputs, read_bytes

TOLERANCE = 3.0  # mean difference in grey levels; decoders differ in rounding and in the white of Lab
TILE, COLUMNS = 96, 20


def with_gamma(samples: np.ndarray, data: bytes) -> np.ndarray:
    """Apply a PNG's gamma, which Pillow and OpenCV leave to their callers."""
    gamma = Image.open(io.BytesIO(data)).info.get("gamma") if data.startswith(b"\x89PNG") else None
    if not gamma or data[24:26] in (b"\x10\0", b"\x10\4"):  # 16-bit grey holds measurements
        return samples
    light = (samples / (white := np.iinfo(samples.dtype).max)) ** (1 / gamma)
    shown = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(white * shown).astype(samples.dtype)


def second_opinion(data: bytes, deep: bool) -> np.ndarray | None:
    """Decode to sRGB on white by another route, or return None if that route cannot read the file."""
    if deep:  # Pillow clips these
        samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if samples is None or np.atleast_3d(samples).shape[2] in (1, 3):
            return None if samples is None else with_gamma(np.atleast_3d(samples)[..., ::-1], data)
    try:
        with warnings.catch_warnings(action="ignore"):
            image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
            if (profile := image.info.get("icc_profile")) and image.mode in ("RGB", "CMYK"):
                srgb = ImageCms.createProfile("sRGB")
                image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
            if image.mode == "I;16":
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("RGB" if image.mode == "LAB" else "RGBA").convert("RGBA")
    except OSError, ValueError:
        return None
    rgba = np.asarray(image)
    image = Image.fromarray(np.dstack([with_gamma(rgba[..., :3], data), rgba[..., 3]]))
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"))


def compare(pixels: Pixels, other: np.ndarray | None) -> tuple[str, str]:
    if other is None:
        return "read", "no second decoder"
    if other.shape[:2] != pixels.shape[:2]:
        return "differs", f"the other decoder gives {other.shape}"
    ours, theirs = (side.ravel() for side in np.broadcast_arrays(np.atleast_3d(pixels) * 1.0, other * 1.0))
    if other.dtype != np.uint8:  # the scale is ours to choose, so any rising line will do
        slope, offset = np.polyfit(theirs, ours, 1)
        theirs = np.clip(abs(slope) * theirs + offset, 0, 255)
    difference = np.abs(ours - theirs).mean()
    return "agrees" if difference <= TOLERANCE else "differs", f"by {difference:.2f} levels"


def contact_sheet(tiles: list[tuple[str, Image.Image]]) -> Image.Image:
    sheet = Image.new("RGB", (TILE * COLUMNS, (TILE + 12) * -(-len(tiles) // COLUMNS)), "lightblue")
    for index, (name, tile) in enumerate(tiles):
        left, top = TILE * (index % COLUMNS), (TILE + 12) * (index // COLUMNS)
        sheet.paste(tile, (left, top + 12))
        ImageDraw.Draw(sheet).text((left, top), name[-17:], "black")
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--sheet", help="write a contact sheet of the decoded images")
    arguments = parser.parse_args()
    pi_heif.register_heif_opener()
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    tally: Counter[str] = Counter()
    tiles = []
    for source in iter_inputs([arguments.folder]):
        try:
            data = read_bytes(source.url)
            seen = survey(data, Reading())
            start = time.perf_counter()
            pixels = decode(data, Reading())
            milliseconds = 1000 * (time.perf_counter() - start)
        except KSCMError as error:
            outcome, detail = "refused", str(error)
        else:
            assert pixels.shape[:2] == (seen.height, seen.width), source.name
            outcome, detail = compare(pixels, second_opinion(data, deep=bool(seen.kind)))
            detail = f"{detail}; {pixels.shape} from {seen.kind or '8-bit'} in {milliseconds:.1f} ms"
            tiles.append((source.relative, ImageOps.contain(Image.fromarray(pixels), (TILE - 2, TILE - 2))))
        tally[outcome] += 1
        print(f"{outcome:8}{source.relative}: {detail}")
    print(", ".join(f"{count} {outcome}" for outcome, count in tally.most_common()))
    if arguments.sheet:
        contact_sheet(tiles).save(arguments.sheet)


if __name__ == "__main__":
    main()
