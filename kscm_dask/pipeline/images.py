"""An image as tasks pass it around: where it is and, once it has been read, the hashes of what it holds."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import ImageError, KSCMError
from kscm_dask.features.extractor import Grids
from kscm_dask.images.decode import survey
from kscm_dask.images.framing import Frame, Framing, open_frame
from kscm_dask.runtime.handles import Handle
from kscm_dask.runtime.runtime import Runtime
from kscm_storage import cache, locations, records
from kscm_storage.sources import Source, read_bytes

SMALL_FILE = 2**18  # bytes; a task holds such files between hashing and decoding, and reads others twice
TOO_LARGE = "the file does not fit in memory"
TRIED = 20  # images, in search of a readable one


@dataclass(frozen=True)
class Unreadable:
    """An image that cannot be used, and why."""

    path: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


class ImageRef:
    """A file, or an array of the caller's.

    It is no dataclass: fingerprints see `key` alone, so moving or relabelling a file keeps its work.
    """

    __slots__ = ("content", "error", "external", "key", "pixel_hash", "source")

    def __init__(self, source: Source, content: bytes | np.ndarray | None = None) -> None:
        self.source = source
        self.content = content
        self.key = ""  # the hash of the file
        self.pixel_hash = ""
        self.error = ""  # why the file could not be fetched
        self.external: tuple[Handle[tuple[Grids, ...]], int] | None = None  # its cues, if computed ahead

    def __reduce__(self) -> tuple[object, ...]:
        # Four times faster than the default, which counts in a graph of a million images.
        source = self.source
        fields = source.url, source.name, source.relative, source.label, source.group
        return _restore, (fields, self.content, self.key, self.pixel_hash, self.error, self.external)

    def but(self, **changes: object) -> "ImageRef":
        """Copy the reference, with some fields changed."""
        changed = ImageRef(self.source)
        for name in self.__slots__:  # five times faster than `copy.copy`
            setattr(changed, name, changes.get(name, getattr(self, name)))
        return changed

    def hashed(self) -> "ImageRef":
        """Read the file, and return the reference with its key or with the error that reading gave."""
        try:
            data = self._fetch()
        except KSCMError as error:
            return self.but(key=str(error), error=str(error))
        except MemoryError:
            return self.but(key=TOO_LARGE, error=TOO_LARGE)
        keeps = not self.source.url or len(data) <= SMALL_FILE  # without a URL it cannot be fetched again
        return self.but(key=_digest(data), content=data if keeps else None)

    def data(self) -> bytes | np.ndarray:
        """Fetch the file's bytes, which must still be those that were hashed."""
        if self.error:
            raise ImageError(self.error)
        if self.content is not None:
            return self.content
        try:
            data = self._fetch()
        except KSCMError as error:
            raise KSCMError(f"{self.source.name}: {error}") from error
        if self.key and _digest(data) != self.key:
            raise KSCMError(f"{self.source.name} changed during the run; run the command again")
        return data

    def frame(self, framing: Framing, keep: bool = True) -> Frame:
        """Decode the image. We `keep` it in memory, as training opens each image in up to five stages."""
        entry = self.key, framing.reading, framing.cap
        frame: Frame | None = cache.recall(entry)
        if frame is None:
            frame = open_frame(self.data(), framing)
            if keep and self.key and self.source.url:  # an array's frame may share the user's memory
                cache.keep(entry, frame, frame.pixels.nbytes)
        return frame

    def checked_frame(self, framing: Framing) -> Frame:
        """Decode an image that has passed the check, without excess noise. A failure ends the run."""
        try:
            return self.frame(framing).denoised(framing.noise_limit)
        except ImageError as error:
            raise KSCMError(f"{self.source.name}: {error}") from error

    def working(self, framing: Framing) -> Pixels:
        """Decode an image that has passed the check, at its working size."""
        return self.checked_frame(framing).working(framing.side)

    def size(self, framing: Framing) -> tuple[int, int]:
        """Read the upright image's height and width."""
        info = survey(self.data(), framing.reading)
        return info.height, info.width

    def unscaled(self, framing: Framing, frame: Frame) -> Pixels:
        """Give the pixels to hash, which do not depend on the scale that a set has given to deep samples."""
        if framing.reading.ranges or framing.reading.spans:
            frame = self.frame(framing.unscaled(), keep=False)
        return frame.pixels

    def rng(self, seed: int, purpose: int) -> np.random.Generator:
        """Start random numbers that follow from the seed and the pixels alone."""
        return np.random.default_rng([seed, purpose, int(self.pixel_hash, 16)])

    def _fetch(self) -> bytes | np.ndarray:
        return read_bytes(self.source.url) if self.content is None else self.content


def _restore(fields: tuple[str, str, str, str | None, str | None], *state: object) -> ImageRef:
    image = ImageRef(Source(*fields))
    for name, value in zip(("content", "key", "pixel_hash", "error", "external"), state, strict=True):
        setattr(image, name, value)
    return image


def _digest(data: bytes | np.ndarray) -> str:
    return records.fingerprint(data) if isinstance(data, np.ndarray) else records.digest(data)


def spreading(
    runtime: Runtime, images: Sequence[ImageRef], external_cues: Sequence[str] = ()
) -> AbstractContextManager[None]:
    """Let child processes share a block's work on many images, if they can do all of it.

    They run none of the user's code and no network, and read only plain files and arrays: a child would lack
    a store's options that were set in Python, and would unpack an archive once more.
    """

    def is_portable() -> bool:
        return not external_cues and all(locations.is_plain_file(image.source.url) for image in images)

    return runtime.spreading(len(images), is_portable)


def witnesses(images: Sequence[ImageRef]) -> dict[str, str]:
    """Hash the first and the last readable file, by URL. They differ in their store if several are pooled."""
    found = {}
    for end in (images[:TRIED], images[: -TRIED - 1 : -1]):
        hashed = (image.hashed() for image in end if image.content is None)
        if image := next((image for image in hashed if not image.error), None):
            found[image.source.url] = image.key
    return found
