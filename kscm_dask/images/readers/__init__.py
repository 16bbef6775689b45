"""One reader for each family of formats, chosen by a file's first bytes and imported on first use.

OpenCV reads none of them: its codecs write their complaints straight to stderr.
"""

import logging

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import Raster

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


def open_raster(data: bytes) -> Raster:
    """Read the header. No pixel is decoded before `load` is called."""
    if data.startswith(b"\xff\xd8\xff"):
        from kscm_dask.images.readers.jpeg import open_jpeg

        return open_jpeg(data)
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        from kscm_dask.images.readers.png import open_png

        return open_png(data)
    if data.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        from kscm_dask.images.readers.tiff import open_tiff

        return open_tiff(data)
    if data.startswith((b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")):
        from kscm_dask.images.readers.jpeg import open_jpeg2000

        return open_jpeg2000(data)
    if data[:1] == b"P" and data[1:2] in b"123456fF" and data[2:3].isspace():
        from kscm_dask.images.readers.pnm import open_pnm

        return open_pnm(data)

    from kscm_dask.images.readers import pillow

    if data.startswith((b"GIF87a", b"GIF89a")):
        return pillow.open_gif(data)
    if data.startswith(b"BM"):
        return pillow.open_bmp(data)
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return pillow.open_webp(data)
    if data[4:8] == b"ftyp":
        brands = {data[at : at + 4] for at in range(8, min(int.from_bytes(data[:4]), 256), 4)}
        if brands & {b"avif", b"avis"}:
            return pillow.open_avif(data)
        if brands & {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}:
            return pillow.open_heic(data)
    raise _not_readable(data)


def unsupported(name: str) -> ImageError:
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
