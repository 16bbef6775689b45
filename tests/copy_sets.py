"""Ways to copy a picture, and drawn sets of pictures that look alike but are not copies."""

import io
from functools import partial

import cv2
import numpy as np
from PIL import Image, ImageEnhance

from kscm_dask.images import scenes


def saved(pixels, format="JPEG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return np.asarray(Image.open(file).convert("L" if pixels.ndim == 2 else "RGB"))


def resized(pixels, tall, wide, method=Image.Resampling.BICUBIC):
    size = round(pixels.shape[1] * wide), round(pixels.shape[0] * tall)
    return np.asarray(Image.fromarray(pixels).resize(size, method))


def enhanced(pixels, brightness=1.0, contrast=1.0):
    brighter = ImageEnhance.Brightness(Image.fromarray(pixels)).enhance(brightness)
    return np.asarray(ImageEnhance.Contrast(brighter).enhance(contrast))


def orientations(pixels):
    return [np.rot90(side, turn) for side in (pixels, pixels[:, ::-1]) for turn in range(4)]


COPIES = {
    "mirrored": np.fliplr,
    "turned": np.rot90,
    "JPEG 95": partial(saved, quality=95),
    "JPEG 75": partial(saved, quality=75),
    "JPEG 30": partial(saved, quality=30),
    "WebP": partial(saved, format="WEBP", quality=75, method=0),
    "grey": lambda pixels: np.asarray(Image.fromarray(pixels).convert("L")),
    "x 0.25": partial(resized, tall=0.25, wide=0.25),
    "x 0.5": partial(resized, tall=0.5, wide=0.5),
    "x 0.6, nearest pixel": partial(resized, tall=0.6, wide=0.6, method=Image.Resampling.NEAREST),
    "x 4": partial(resized, tall=4, wide=4, method=Image.Resampling.BILINEAR),
    "another aspect": partial(resized, tall=0.6, wide=1.2),
    "darker": partial(enhanced, brightness=0.8),
    "brighter": partial(enhanced, brightness=1.15),
    "more contrast": partial(enhanced, contrast=1.2),
    "mirrored, JPEG 90": lambda pixels: saved(np.fliplr(pixels), quality=90),
    "turned, JPEG 30": lambda pixels: saved(np.rot90(pixels), quality=30),
    "x 0.25, JPEG 75": lambda pixels: saved(resized(pixels, 0.25, 0.25), quality=75),
    "all at once": lambda pixels: saved(enhanced(resized(np.rot90(pixels), 0.5, 0.7), 1.1, 0.9), quality=50),
}


def photographed(scene, rng, noise=3.0):
    return np.clip(scene + noise * rng.standard_normal(scene.shape, np.float32), 0, 255).astype(np.uint8)


def texture(rng, height=128, width=160):
    """A picture with detail at every scale, as a photograph has."""
    layers = (rng.standard_normal((side, side), np.float32) / side**0.3 for side in (4, 8, 16, 32, 64))
    total = sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return photographed(125 + 35 * total, rng, noise=1.0)


def page(rng):
    """Lines of black words on white."""
    sheet = np.full((280, 220), 255, np.uint8)
    for y in range(20, 270, 10):
        line = "".join(rng.choice(list("abcdefghiklmnoprstuw     "), rng.integers(20, 42)))
        cv2.putText(sheet, line, (10, y), cv2.FONT_HERSHEY_SIMPLEX, 0.35, 0)
    return sheet


def _board():
    rng, board = np.random.default_rng(1), np.full((160, 160), 90, np.uint8)
    for x, y, wide, tall, tone in rng.integers((0, 0, 4, 4, 20), (150, 150, 30, 30, 230), (70, 5)).tolist():
        cv2.rectangle(board, (x, y), (x + wide, y + tall), tone, -1)
    return board


def _washer():
    radius = np.hypot(*np.mgrid[-79.5:80, -79.5:80])
    return np.where((radius > 20) & (radius < 70), 160 + 25 * np.sin(radius / 3), 40).astype(np.uint8)


def fixed_camera(part, count, shake=0.0, quality=None, noise=3.0, flawed=2):
    """Shots of one part under a light that varies. One in `flawed` has a small spot."""
    rng, shots = np.random.default_rng(0), []
    for index in range(count):
        shot = part.astype(np.float32)
        if index % flawed == flawed - 1:
            x, y = rng.integers(35, 125, 2).tolist()
            cv2.circle(shot, (x, y), 3, 255 * int(part[y, x] < 128), -1)
        move = np.column_stack([np.eye(2), rng.uniform(-shake, shake, 2)])
        shot = cv2.warpAffine(shot, move, part.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        shot = photographed(shot * rng.uniform(0.95, 1.05), rng, noise)
        shots.append(saved(shot, quality=quality) if quality else shot)
    return shots


def glyphs(count, side, noise, blur=1):
    """Digits, arrows, discs and squares near the middle of a plain ground, in every orientation."""
    rng, drawn = np.random.default_rng(0), []
    for index in range(count):
        ground, (x, y) = np.full((128, 128), 220, np.uint8), rng.integers(-2, 3, 2).tolist()
        match index // 8 % 4:
            case 0:
                digit = str((6 + index // 32) % 10)
                cv2.putText(ground, digit, (24 + x, 104 + y), cv2.FONT_HERSHEY_SIMPLEX, 4, 30, 10)
            case 1:
                cv2.arrowedLine(ground, (15 + x, 64 + y), (113 + x, 64 + y), 30, 8, tipLength=0.4)
            case 2:
                cv2.circle(ground, (64 + x, 64 + y), 40, 30, -1)
            case 3:
                cv2.rectangle(ground, (25 + x, 25 + y), (100 + x, 100 + y), 30, 6)
        small = cv2.resize(cv2.blur(ground, (blur, blur)), (side, side), interpolation=cv2.INTER_AREA)
        drawn.append(photographed(orientations(small)[index % 8], rng, noise))
    return drawn


def periodic(count, noise):
    """Stripes and checks of a few periods, at any phase."""
    rng, (rows, columns), drawn = np.random.default_rng(0), np.mgrid[:96, :96], []
    for index in range(count):
        period, phase = rng.choice([5, 8, 12, 16, 24]), rng.uniform(0, 2 * np.pi)
        down, across, aslant = (
            np.sin(2 * np.pi * along / period + phase)
            for along in (rows, columns, 0.8 * rows + 0.6 * columns)
        )
        pattern = (down, across, aslant, np.sign(aslant), np.sign(down * across))[index % 5]
        drawn.append(photographed(128 + 80 * pattern, rng, noise))
    return drawn


def skies(count, noise):
    rng, (rows, columns) = np.random.default_rng(0), np.mgrid[:96, :128] / 128
    return [
        photographed(
            90 + tall * rows + wide * columns - glow * np.hypot(rows - 0.4, columns - 0.5), rng, noise
        )
        for tall, wide, glow in rng.uniform((40, -10, 0), (120, 10, 60), (count, 3))
    ]


def drawn_scenes(count):
    rng, names = np.random.default_rng(0), list(scenes.SCENES)
    return [scenes.draw(names[index % len(names)], rng)[0] for index in range(count)]


LOOK_ALIKES = {
    "drawn scenes": drawn_scenes,
    "pages": lambda count: [page(np.random.default_rng(seed)) for seed in range(count)],
    "skies": partial(skies, noise=0),
    "noisy skies": partial(skies, noise=3),
    "stripes": partial(periodic, noise=0),
    "noisy stripes": partial(periodic, noise=8),
    "glyphs": partial(glyphs, side=128, noise=0),
    "noisy glyphs": partial(glyphs, side=64, noise=8),
    "blurred glyphs": partial(glyphs, side=64, noise=0, blur=9),
    "small glyphs": partial(glyphs, side=28, noise=0),
    "board": partial(fixed_camera, _board()),
    "board, JPEG": partial(fixed_camera, _board(), quality=85),
    "board, all flawed, JPEG": partial(fixed_camera, _board(), quality=85, flawed=1),
    "board, shaken": partial(fixed_camera, _board(), shake=2),
    "board, shaken, JPEG": partial(fixed_camera, _board(), shake=2, quality=85),
    "washer": partial(fixed_camera, _washer()),
    "washer, shaken, JPEG": partial(fixed_camera, _washer(), shake=2, quality=85),
    "casting": partial(fixed_camera, texture(np.random.default_rng(1), 160, 160), noise=1.5),
}
