"""One reader for each family of formats, chosen by a file's first bytes and imported on first use.

OpenCV reads none of them: its codecs write their complaints straight to stderr.
"""

import logging
from typing import BinaryIO

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import Raster, blames_the_file

# Without a handler, Python prints these libraries' remarks on harmless quirks to stderr.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())

_UNSUPPORTED = (  # offset, signature, name
    (128, b"DICM", "DICOM"),
    (0, (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILM", b"FOVb", b"\0MRM", b"II\x1a\0"), "camera raw"),
    (4, b"ftypcrx ", "camera raw"),
    (0, (b"\xff\x0a", b"\0\0\0\x0cJXL "), "JPEG XL"),
    (0, b"8BPS", "Photoshop"),
    (0, b"v/1\x01", "OpenEXR"),
    (0, (b"#?RADIANCE", b"#?RGBE"), "Radiance HDR"),
    (0, b"SIMPLE  =", "FITS"),
    (344, (b"n+1\0", b"ni1\0"), "NIfTI"),
    (0, b"ZISRAW", "Zeiss CZI"),
    (0, b"\xda\xce\xbe\x0a", "Nikon ND2"),
    (0, b"[GENERAL]", "whole-slide"),
    (0, b"%PDF", "PDF"),
)


@blames_the_file
def open_raster(file: BinaryIO) -> Raster:
    """Open an image and read its header.

    Parameters
    ----------
    file : seekable binary file
        It must stay open, and be used for nothing else, while the raster is read. Of a TIFF, only the
        parts that are needed are fetched. Any other format is read whole.

    Returns
    -------
    Raster
        The image, of which no sample has been decoded yet.
    """
    file.seek(0)
    head = file.read(512)
    file.seek(0)
    if head.startswith(b"\xff\xd8\xff"):
        from kscm_dask.images.readers.jpeg import open_jpeg

        return open_jpeg(file.read())
    if head.startswith(b"\x89PNG\r\n\x1a\n"):
        from kscm_dask.images.readers.png import open_png

        return open_png(file.read())
    if head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        from kscm_dask.images.readers.tiff import open_tiff

        return open_tiff(file, head)
    if head.startswith((b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")):
        from kscm_dask.images.readers.jpeg2000 import open_jpeg2000

        return open_jpeg2000(file.read())
    if head[:1] == b"P" and head[1:2] in b"123456fF" and head[2:3].isspace():
        from kscm_dask.images.readers.pnm import open_pnm

        return open_pnm(file.read())

    from kscm_dask.images.readers import pillow

    if head.startswith((b"GIF87a", b"GIF89a")):
        return pillow.open_gif(file.read())
    if head.startswith(b"BM"):
        return pillow.open_bmp(file.read())
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return pillow.open_webp(file.read())
    if head[4:8] == b"ftyp":
        brands = {head[at : at + 4] for at in range(8, min(int.from_bytes(head[:4]), 256), 4)}
        if brands & {b"avif", b"avis"}:
            return pillow.open_avif(file.read())
        if brands & {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}:
            return pillow.open_heic(file.read())
    raise _not_readable(head)


def unsupported(name: str) -> ImageError:
    """Return the error for a format that is known, but not read."""
    return ImageError(f"{name} files are not supported; export the picture as TIFF or PNG")


def _not_readable(data: bytes) -> ImageError:
    if not data:
        return ImageError("the file is empty")
    for offset, signature, name in _UNSUPPORTED:
        if data.startswith(signature, offset):
            return unsupported(name)
    if data.startswith(b"version https://git-lfs"):
        return ImageError("the file is a Git LFS pointer, not the image; run `git lfs pull`")
    if data[:256].lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return ImageError("the file is a web page, not an image")
    return ImageError("not a JPEG, PNG, TIFF, WebP, AVIF, HEIC, GIF, BMP, JPEG 2000 or PNM image")
