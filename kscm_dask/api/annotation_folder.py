"""The folder that `annotate` fills."""

import json
import posixpath
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from kscm_dask.api.output_folder import prepare_folder
from kscm_dask.compute.arrays import Pixels
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.reports import overlays
from kscm_dask.reports.annotation import Annotation
from kscm_storage import locations, outputs
from kscm_storage.errors import KSCMError
from kscm_storage.file_names import ANNOTATIONS_MARK, REGIONS, mirrored, printable

ENDINGS = (".png", ".overlay.png", ".json")
CROPS = 24  # on a contact sheet


def from_common_folder(images: Iterable[ImageRef], inputs: Sequence[str]) -> list[ImageRef]:
    """Make the images that were named by absolute paths relative to the folder that they have in common.

    An image in one of the `inputs` that is a folder, or below a list's own folder, stays relative to that.
    """
    listed, named = list(images), set(map(printable, inputs))
    whole = {
        row: mirrored(source.url)
        for row, source in enumerate(image.source for image in listed)
        if locations.is_absolute(source.name)
        and (source.name in named or source.relative == mirrored(source.url))
    }
    common = posixpath.commonpath([posixpath.dirname(path) for path in whole.values()] or [""])
    for row, path in whole.items():
        relative = path.removeprefix(common).lstrip("/")
        listed[row] = listed[row].but(source=replace(listed[row].source, relative=relative))
    return listed


class AnnotationFolder:
    """Writes each image's files under a name of its own, and a contact sheet of each numbered region."""

    def __init__(self, typed: str, inputs: Sequence[str], names: Sequence[str], has_regions: bool) -> None:
        prepare_folder(typed, inputs, "annotations", ANNOTATIONS_MARK, always_mark=True)
        self.typed, self.names, self.has_regions = typed, names, has_regions
        self.taken: set[str] = set()
        self.crops: dict[int, list[tuple[float, str, Pixels]]] = defaultdict(list)
        self.lock = threading.Lock()

    def _is_free(self, stem: str, image: ImageRef) -> bool:
        if any((stem + end).casefold() in self.taken for end in ENDINGS):
            return False
        try:
            earlier = json.loads(
                locations.read_bytes(locations.locate(locations.join(self.typed, f"{stem}.json")))
            )
            return bool(earlier["url"] == printable(image.source.url))
        except KSCMError, ValueError, KeyError, TypeError:  # nothing, or a file that `_write` will refuse
            return True

    def claim(self, image: ImageRef) -> str:
        """Reserve the image's relative path without its ending, or with ~2, ~3 and so on if it is taken."""
        plain = posixpath.splitext(image.source.relative)[0]
        stems = (plain if number == 1 else f"{plain}~{number}" for number in count(1))
        stem = next(stem for stem in stems if self._is_free(stem, image))
        self.taken.update((stem + end).casefold() for end in ENDINGS)
        return stem

    def write(self, found: Annotation, stem: str) -> None:
        """Write one image's three files. Several threads may do so at once."""
        found = replace(found)  # a copy, so that the pixels which it caches go with it
        if self.has_regions:
            self._keep_crops(found)
        contents = (
            overlays.png(found.mask),
            overlays.png(found.overlay()),
            json.dumps(found.to_dict()).encode(),
        )
        self._write({stem + end: content for end, content in zip(ENDINGS, contents, strict=True)})

    def write_sheets(self) -> str:
        """Write the contact sheets, and return the file in which the user may name the regions."""
        for index, crops in self.crops.items():
            sheet = overlays.contact_sheet([crop for *_, crop in crops])
            self._write({f"{REGIONS}/region-{index}.png": overlays.png(sheet)})
        names = locations.join(self.typed, f"{REGIONS}/names.txt")
        if locations.is_folder(locations.locate(names)) is None:
            outputs.write_bytes(names, "".join(f"{i} {name}\n" for i, name in enumerate(self.names)).encode())
        return names

    def _keep_crops(self, found: Annotation) -> None:
        """Crop the place that lies deepest inside each region. Each sheet keeps the best of those."""
        from scipy.ndimage import uniform_filter

        assert found.blocks.posteriors is not None  # regions are always interpolated
        rows, columns, _ = found.blocks.posteriors.shape
        for index, plane in zip(
            found.blocks.indices.tolist(), np.moveaxis(found.blocks.posteriors, 2, 0), strict=True
        ):
            depth = uniform_filter(plane, max(2, round(0.2 * (rows * columns) ** 0.5)))
            row, column = divmod(int(depth.argmax()), columns)
            crop = overlays.crop_at(found.picture, (row + 0.5) / rows, (column + 0.5) / columns)
            with self.lock:  # near ties go by the image's hash, for variety
                entries = [*self.crops[index], (-round(float(depth.max()), 1), found.image.pixel_hash, crop)]
                self.crops[index] = sorted(entries, key=lambda entry: entry[:2])[:CROPS]

    def _write(self, files: dict[str, bytes]) -> None:
        targets = {locations.join(self.typed, relative): content for relative, content in files.items()}
        for target in targets:
            outputs.check_writable(target, "annotation", lambda head: overlays.MARK.encode() in head)
        for target, content in targets.items():
            outputs.write_bytes(target, content)
