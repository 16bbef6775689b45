"""Reading Pascal VOC, COCO, LabelMe and GeoJSON files as shapes."""

import codecs
import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import Any
from xml.etree import ElementTree

import msgspec
from msgspec import Struct

from kscm_dask.errors import ImageError
from kscm_dask.images.layers import Layer, as_layer
from kscm_dask.images.masks import Size
from kscm_dask.images.shapes import (
    Drawing,
    Patch,
    Polygon,
    RunLengths,
    Shape,
    box,
    disc,
    largest_first,
    polygon,
    stroke,
)

OWN_IMAGE = ""  # the key of a drawing in a file that is named after its image

_LINE_WIDTH = 10  # as LabelMe draws lines and points in its own masks
_BAD_CONTENT = (
    ValueError,
    TypeError,
    AttributeError,
    LookupError,
    OverflowError,
    RecursionError,
    msgspec.DecodeError,
    ElementTree.ParseError,
)


class UnknownFormatError(ImageError):
    """The file is in none of the formats."""

    def __init__(self) -> None:
        super().__init__("not a Pascal VOC, COCO, LabelMe or GeoJSON file")


class _CocoImage(Struct):
    id: int | str
    file_name: str
    height: float | None = None
    width: float | None = None


class _CocoCategory(Struct):
    id: int | str
    name: str


class _CocoRuns(Struct):
    size: tuple[int, int]
    counts: list[int] | str


class _CocoObject(Struct):
    image_id: int | str
    category_id: int | str
    segmentation: list[list[float] | float] | _CocoRuns | None = None
    bbox: list[float] | None = None


class _LabelMeShape(Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    mask: bytes | None = None


class _JsonFile(Struct):
    """The fields of COCO, then those of LabelMe and GeoJSON."""

    images: list[_CocoImage] | None = None
    categories: list[_CocoCategory] | None = None
    annotations: list[_CocoObject] | None = None
    shapes: list[_LabelMeShape] | None = None
    height: int | None = msgspec.field(default=None, name="imageHeight")
    width: int | None = msgspec.field(default=None, name="imageWidth")
    type: Any = None


def read_annotations(data: bytes, label_property: str | None = None) -> Mapping[str, Drawing | Layer]:
    """Read a file's drawings: by image path for COCO, and under OWN_IMAGE for the other formats."""
    data = data.removeprefix(codecs.BOM_UTF8).lstrip()
    try:
        if data.startswith(b"<"):
            return {OWN_IMAGE: _from_voc(ElementTree.fromstring(data))}
        if data.startswith(b"[") and b'"Feature"' in data:  # QuPath may leave out the collection
            return {OWN_IMAGE: as_layer(msgspec.json.decode(data), None, label_property)}
        if not data.startswith(b"{"):
            raise UnknownFormatError
        file = msgspec.json.decode(data, type=_JsonFile, strict=False)
        if file.type in ("FeatureCollection", "Feature"):
            root = msgspec.json.decode(data)
            crs = root["crs"]["properties"]["name"] if root.get("crs") else None
            return {OWN_IMAGE: as_layer(root.get("features", [root]), crs and str(crs), label_property)}
        if file.shapes is not None:
            shapes = (Shape(each.label, region) for each in file.shapes for region in _from_labelme(each))
            return {OWN_IMAGE: Drawing(tuple(shapes), _size(file.height, file.width))}
        if file.images is None or file.categories is None or file.annotations is None:
            raise UnknownFormatError
        return _from_coco(file.images, file.categories, file.annotations)
    except _BAD_CONTENT as error:
        raise ImageError(f"the annotations cannot be read ({error})") from error


def _size(height: float | str | None, width: float | str | None) -> Size | None:
    """Some tools write 0 for a size that they do not know."""
    size = int(float(height or 0)), int(float(width or 0))
    return size if all(size) else None


def _from_voc(root: ElementTree.Element) -> Drawing:
    if root.tag != "annotation":
        raise UnknownFormatError
    shapes = []
    for each in root.findall("object"):
        name = (each.findtext("name") or "").strip()
        sides = [each.findtext(f"bndbox/{side}") or "" for side in ("xmin", "ymin", "xmax", "ymax")]
        if not name or not all(sides):
            raise ValueError("an object lacks its name or its box")
        left, top, right, bottom = map(float, sides)
        shapes.append(Shape(name, box(left - 1, top - 1, right, bottom)))  # VOC counts pixels from 1
    return Drawing(largest_first(shapes), _size(root.findtext("size/height"), root.findtext("size/width")))


def _from_coco(
    images: list[_CocoImage], categories: list[_CocoCategory], objects: list[_CocoObject]
) -> dict[str, Drawing]:
    names = {str(category.id): category.name for category in categories}
    shapes: dict[str, list[Shape]] = defaultdict(list)
    for each in objects:
        if (name := names.get(str(each.category_id))) is None:
            raise ValueError(f"the category {each.category_id} is used but not listed")
        shapes[str(each.image_id)] += [Shape(name, region) for region in _coco_regions(each)]
    return {
        image.file_name: Drawing(largest_first(shapes[str(image.id)]), _size(image.height, image.width))
        for image in images
    }


def _coco_regions(each: _CocoObject) -> list[Polygon] | list[RunLengths]:
    if isinstance(each.segmentation, _CocoRuns):
        return [RunLengths(each.segmentation.size, each.segmentation.counts)]
    parts = each.segmentation or []
    # Some tools write a lone polygon without the list around it.
    outlines = [part for part in parts if isinstance(part, list)] or [
        [x for x in parts if isinstance(x, float)]
    ]
    if polygons := [polygon(outline) for outline in outlines if len(outline) >= 6]:
        return polygons
    if not each.bbox:
        raise ValueError(f"an object in image {each.image_id} has neither an outline nor a box")
    left, top, width, height = each.bbox[:4]
    return [box(left, top, left + width, top + height)]


def _from_labelme(shape: _LabelMeShape) -> list[Polygon] | list[Patch]:
    points = shape.points
    match shape.shape_type or "polygon":
        case "rectangle" if len(points) == 2:
            return [box(*points[0], *points[1])]
        case "polygon" | "rectangle" | "rotation" | "oriented_rectangle":
            return [polygon(points)]
        case "circle":
            return [disc(*points[0], math.dist(points[0], points[1]))]
        case "line" | "linestrip":
            return [stroke(start, end, _LINE_WIDTH) for start, end in pairwise(points)]
        case "point" | "points":
            return [disc(x, y, _LINE_WIDTH / 2) for x, y in points]
        case "mask" if shape.mask:
            return [Patch(int(points[0][0]), int(points[0][1]), shape.mask)]
    raise ValueError(f"the shape type '{shape.shape_type}' is not known")
