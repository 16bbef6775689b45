"""The folder that `annotate` fills."""

import json
import posixpath
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from kscm_cli import overlays
from kscm_dask.compute.arrays import Pixels
from kscm_dask.images.decode import decode
from kscm_dask.model.records import Model
from kscm_dask.pipeline.annotate import Annotation
from kscm_dask.pipeline.images import Image
from kscm_storage import locations, outputs
from kscm_storage.errors import KSCMError
from kscm_storage.file_names import ANNOTATIONS_MARK, REGIONS, printable

ENDINGS = (".png", ".overlay.png", ".json")
CROPS = 24  # on a contact sheet


class AnnotationFolder:
    def __init__(self, typed: str, model: Model, names: Sequence[str]) -> None:
        """`names` has an entry for each index. Indices with one name merge into the first."""
        self.typed, self.model, self.names = typed, model, names
        self.merged = np.array([names.index(name) for name in names])
        self.taken: set[str] = set()
        self.crops: dict[int, list[tuple[float, str, Pixels]]] = defaultdict(list)
        self.lock = threading.Lock()

    def prepare(self, inputs: Sequence[str]) -> None:
        """A folder that we fill from empty is marked, so that no command takes its files for images."""
        url = locations.locate(self.typed)
        if (is_folder := locations.is_folder(url)) is False:
            raise KSCMError(f"{self.typed} is a file; annotations need a folder")
        names = [entry.name for entry in locations.entries(url)] if is_folder else []
        inside = locations.join(str(locations.identity(url)), "")
        for typed in inputs:
            source = locations.join(str(locations.identity(locations.locate(typed))), "")
            if inside == source or (inside.startswith(source) and names and ANNOTATIONS_MARK not in names):
                raise KSCMError(
                    f"in {self.typed} the annotations would mix with the images; choose a new folder"
                )
        if not names:
            outputs.write_bytes(locations.join(url, ANNOTATIONS_MARK), b"")

    def _is_free(self, stem: str, image: Image) -> bool:
        if any((stem + end).casefold() in self.taken for end in ENDINGS):
            return False
        try:
            earlier = json.loads(
                locations.read_bytes(locations.locate(locations.join(self.typed, f"{stem}.json")))
            )
            return bool(earlier["url"] == printable(image.source.url))
        except (KSCMError, ValueError, KeyError, TypeError):  # nothing, or a file that `_write` will refuse
            return True

    def claim(self, image: Image) -> str:
        """The image's relative path without its ending; with ~2, ~3 and so on where another has it."""
        plain = posixpath.splitext(image.source.relative)[0]
        stems = (plain if number == 1 else f"{plain}~{number}" for number in count(1))
        stem = next(stem for stem in stems if self._is_free(stem, image))
        self.taken.update((stem + end).casefold() for end in ENDINGS)
        return stem

    def write(self, image: Image, found: Annotation, stem: str) -> None:
        picture = overlays.for_viewing(
            decode(image.data(), self.model.framing.reading, overlays.LONGEST_SIDE**2 // 4)
        )
        if self.model.keywords is None:
            self._keep_crops(picture, found)
        found = replace(found, indices=self.merged[found.indices])
        mask = found.mask()
        shares = np.bincount(mask.ravel()) / mask.size
        shown = [index for index in np.argsort(-shares, kind="stable").tolist() if shares[index]]
        legend = {index: f"{self.names[index]}  {shares[index]:.0%}" for index in shown}
        probabilities = found.verdict.probabilities
        about = {
            "about": overlays.MARK,
            "path": image.source.name,
            "url": printable(image.source.url),
            "label": self.model.classes[probabilities.argmax()] if self.model.classes else None,
            "probability": round(float(probabilities.max()), 4),
            "height": mask.shape[0],
            "width": mask.shape[1],
            "keywords": [
                {"index": i, "keyword": self.names[i], "share": round(float(shares[i]), 4)} for i in shown
            ],
            "blocks": found.indices[found.posteriors.argmax(axis=2)].tolist(),
        }
        tinted = overlays.overlay(picture, found.mask((picture.shape[0], picture.shape[1])), legend)
        contents = overlays.png(mask), overlays.png(tinted), json.dumps(about).encode()
        self._write({stem + end: content for end, content in zip(ENDINGS, contents, strict=True)})

    def write_sheets(self) -> str:
        """Returns the file in which the user may name the regions."""
        for index, crops in self.crops.items():
            sheet = overlays.contact_sheet([crop for *_, crop in crops])
            self._write({f"{REGIONS}/region-{index}.png": overlays.png(sheet)})
        names = locations.join(self.typed, f"{REGIONS}/names.txt")
        if locations.is_folder(locations.locate(names)) is None:
            outputs.write_bytes(names, "".join(f"{i} {name}\n" for i, name in enumerate(self.names)).encode())
        return names

    def _keep_crops(self, picture: Pixels, found: Annotation) -> None:
        """Of each region, the place that lies deepest inside it; each sheet keeps the best of those."""
        from scipy.ndimage import uniform_filter

        rows, columns, _ = found.posteriors.shape
        for index, plane in zip(found.indices.tolist(), np.moveaxis(found.posteriors, 2, 0), strict=True):
            depth = uniform_filter(plane, max(2, round(0.2 * (rows * columns) ** 0.5)))
            row, column = divmod(int(depth.argmax()), columns)
            crop = overlays.crop_at(picture, (row + 0.5) / rows, (column + 0.5) / columns)
            with self.lock:  # near ties go by the image's hash, for variety
                entries = [*self.crops[index], (-round(float(depth.max()), 1), found.verdict.look, crop)]
                self.crops[index] = sorted(entries, key=lambda entry: entry[:2])[:CROPS]

    def _write(self, files: dict[str, bytes]) -> None:
        targets = {locations.join(self.typed, relative): content for relative, content in files.items()}
        for target in targets:
            outputs.check_writable(target, "annotation", lambda head: overlays.MARK.encode() in head)
        for target, content in targets.items():
            outputs.write_bytes(target, content)
