"""Labelled geometries from GIS programs and QuPath, and their shapes on an image."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.errors import ImageError
from kscm_dask.images.masks import Size
from kscm_dask.images.shapes import Drawing, Polygon, Shape, box, largest_first, polygon, stroke

# The properties that may hold a feature's label, the likeliest first
_LABELS = ("classification", "class", "class_name", "classname", "label", "keyword", "category", "name")
_NOT_LABELS = frozenset({"id", "fid", "objecttype", "object_type", "islocked", "measurements", "color"})
_LINE_WIDTH = 1.5  # pixels, so that a line has no gaps at any angle

Json = Mapping[str, Any]


class Part(NamedTuple):
    """A point, a line, or a polygon's outline followed by its holes."""

    label: str
    kind: Literal["Point", "LineString", "Polygon"]
    paths: tuple[Floats, ...]  # each (points, 2): x and y


@dataclass(frozen=True)
class Layer:
    """The geometries of one file, in its own coordinates."""

    parts: tuple[Part, ...]
    crs: str | None = None  # the coordinate system, if the file states one

    @cached_property
    def bounds(self) -> Floats:
        """The least and the greatest x and y of each part: (parts, 2, 2)."""
        corners = [(part.paths[0].min(axis=0), part.paths[0].max(axis=0)) for part in self.parts]
        return np.reshape(corners, (-1, 2, 2))

    def moved(self, move: Callable[[Floats], Floats]) -> "Layer":
        """Pass all points through a function at once."""
        paths = [path for part in self.parts for path in part.paths]
        moved = iter(np.split(move(np.concatenate(paths)), np.cumsum([len(path) for path in paths])))
        parts = (part._replace(paths=tuple(next(moved) for _ in part.paths)) for part in self.parts)
        return replace(self, parts=tuple(parts))

    def drawing(self, size: Size, transform: Sequence[float] = (1, 0, 0, 0, 1, 0)) -> Drawing:
        """Draw the parts that reach an image. `transform` takes its pixels to the layer's coordinates."""
        linear, offset = np.reshape(transform, (2, 3))[:, :2].T, np.array([transform[2], transform[5]])
        frame, inverse = box(0, 0, size[1], size[0]).corners @ linear + offset, np.linalg.inv(linear)
        overlaps = (self.bounds[:, 0] <= frame.max(axis=0)) & (self.bounds[:, 1] >= frame.min(axis=0))
        shapes = [
            Shape(part.label, region)
            for part in (self.parts[at] for at in np.flatnonzero(overlaps.all(axis=1)))
            for region in _regions(part.kind, [(path - offset) @ inverse for path in part.paths])
        ]
        return Drawing(largest_first(shapes), is_partial=True)


def as_layer(features: Sequence[Json], crs: str | None, label_property: str | None) -> Layer:
    """Read features in GeoJSON's form. Those without a geometry or a label are left out."""
    features = [each for each in features if each.get("geometry")]
    tables = [{key.lower(): v for key, v in (each.get("properties") or {}).items()} for each in features]
    key = _label_key(tables, label_property) if features else ""
    parts = (
        part
        for feature, table in zip(features, tables, strict=True)
        if (label := _as_text(table.get(key)))
        for part in _parts(label, feature["geometry"])
    )
    return Layer(tuple(parts), crs)


def _label_key(tables: Sequence[Json], named: str | None) -> str:
    keys = list(dict.fromkeys(key for table in tables for key, value in table.items() if _as_text(value)))
    others = [key for key in keys if key not in _NOT_LABELS]
    choices = [named.lower()] if named else [*_LABELS, *others * (len(others) == 1)]
    if chosen := next((key for key in choices if key in keys), None):
        return chosen
    if not keys:
        raise ImageError("no shape has a label; give each a property such as 'class'")
    found = f"no shape has the property '{named}'" if named else "it is not clear which property is the label"
    raise ImageError(f"{found}; name one of {', '.join(keys)} with `label_column`")


def _as_text(value: object) -> str:
    if isinstance(value, Mapping):  # QuPath's classification
        return _as_text(value.get("name") or ": ".join(value.get("names", ())))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()


def _parts(label: str, geometry: Json) -> Iterator[Part]:
    if geometry["type"] == "GeometryCollection":
        for each in geometry["geometries"]:
            yield from _parts(label, each)
        return
    kind = geometry["type"].removeprefix("Multi")
    if kind not in ("Point", "LineString", "Polygon"):
        raise ValueError(f"the geometry '{kind}' is not known")
    members = [geometry["coordinates"]] if kind == geometry["type"] else geometry["coordinates"]
    for member in filter(len, members):
        paths = member if kind == "Polygon" else [member]
        yield Part(
            label, kind, tuple(polygon(np.array(path, float, ndmin=2)[:, :2]).corners for path in paths)
        )


def _regions(kind: str, paths: list[Floats]) -> list[Polygon]:
    if kind == "Polygon":
        return [Polygon(paths[0], tuple(paths[1:]))]
    if kind == "LineString":
        return [stroke(start, end, _LINE_WIDTH) for start, end in pairwise(paths[0])]
    left, top = np.floor(paths[0][0])
    return [box(left, top, left + 1, top + 1)]
