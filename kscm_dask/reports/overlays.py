"""The pictures that `annotate` writes: index masks, overlays with a legend, and contact sheets."""

import colorsys
import importlib.util
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from kscm_dask.compute.arrays import Pixels
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.images.resize import as_rgb, resize

MARK = "written by kscm annotate"
LONGEST_SIDE = 1024
SHORTEST_SIDE = 256
LINE = 20
CROP = 64
SHEET_COLUMNS = 6

# Golden-ratio steps of hue keep any few indices apart.
COLOURS = np.array(
    [
        colorsys.hsv_to_rgb(index * 0.618 % 1, (0.9, 0.6)[index // 8 % 2], (255, 190)[index // 4 % 2])
        for index in range(256)
    ]
).astype(np.uint8)
COLOURS[UNLABELLED] = 224  # a grey, which no keyword has


def png(pixels: Pixels, mark: str = MARK) -> bytes:
    """With a mark, by which a later run knows that it may replace the file."""
    text, file = PngImagePlugin.PngInfo(), io.BytesIO()
    text.add_text("Comment", mark)
    Image.fromarray(pixels).save(file, "PNG", pnginfo=text, compress_level=1)
    return file.getvalue()


def for_viewing(pixels: Pixels) -> Pixels:
    height, width = pixels.shape[:2]
    scale = min(LONGEST_SIDE / max(height, width), max(1, SHORTEST_SIDE / min(height, width)))
    return as_rgb(resize(pixels, max(1, round(height * scale)), max(1, round(width * scale))))


def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has more scripts than Pillow's own. Importing Matplotlib would take long."""
    spec = importlib.util.find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 13)


def overlay(picture: Pixels, mask: Pixels, legend: Mapping[int, str], outlined: bool = True) -> Pixels:
    grey = picture.mean(axis=2, keepdims=True, dtype=np.float32)  # so that tints match the legend
    tinted = ((grey + COLOURS[mask]) / 2).astype(np.uint8)
    if outlined:
        tinted[1:, 1:][(mask[1:, 1:] != mask[:-1, 1:]) | (mask[1:, 1:] != mask[1:, :-1])] = 255
    font, (height, width) = _font(), mask.shape
    margin = 2 * LINE + max(round(font.getlength(text)) for text in legend.values())
    page = Image.new("RGB", (width + margin, max(height, LINE * (len(legend) + 1))), "white")
    page.paste(Image.fromarray(tinted))
    draw = ImageDraw.Draw(page)
    for line, (index, text) in enumerate(legend.items()):
        top = LINE * line + 8
        draw.rectangle((width + 8, top, width + 22, top + 14), tuple(COLOURS[index].tolist()))
        draw.text((width + 28, top), text, "black", font)
    return np.asarray(page)


def crop_at(picture: Pixels, down: float, across: float) -> Pixels:
    """A fifth of the picture's side around a point, given as shares of the height and width."""
    height, width = picture.shape[:2]
    side = max(1, min(height, width, round(0.2 * (height * width) ** 0.5)))
    top, left = (
        int(np.clip(at * length - side / 2, 0, length - side))
        for at, length in ((down, height), (across, width))
    )
    return resize(picture[top : top + side, left : left + side].copy(), CROP, CROP)


def contact_sheet(crops: Sequence[Pixels]) -> Pixels:
    pitch = CROP + 2
    sheet = np.full((pitch * -(-len(crops) // SHEET_COLUMNS), pitch * SHEET_COLUMNS, 3), 255, np.uint8)
    for place, crop in enumerate(crops):
        row, column = divmod(place, SHEET_COLUMNS)
        sheet[row * pitch : row * pitch + CROP, column * pitch : column * pitch + CROP] = crop
    return sheet
