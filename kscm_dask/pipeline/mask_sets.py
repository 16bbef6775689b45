"""What `read_masks` returns, and what its two kinds of input share."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import KSCMError
from kscm_dask.images.mask_legend import Codes
from kscm_storage.summaries import FileFaults

_THREADS = 4  # they mostly wait for a disk or a store


class MaskRef:
    """One image's mask, which a worker can read. `name` is for messages."""

    def __init__(self, name: str, load: Callable[[tuple[int, int]], Pixels]) -> None:
        self.name, self._load = name, load

    def read(self, size: tuple[int, int]) -> Pixels:
        """Read the mask as keyword indices, with 255 for unlabelled pixels.

        `size` is the upright image's (height, width). Raises a KSCMError that names the mask.
        """
        try:
            return self._load(size)
        except KSCMError as error:
            raise KSCMError(f"{self.name}: {error}") from error


@dataclass(frozen=True)
class Masks:
    """The masks of a list of images."""

    keywords: tuple[str, ...]  # by index; "" where an index has none
    of_image: tuple[MaskRef | None, ...]  # in the images' order
    mask_urls: frozenset[str] = frozenset()  # of masks and their previews, which are not training images
    codes: Codes = ()  # what the values and colours stand for


def read_each[T, R](read: Callable[[T], R], files: Sequence[T]) -> list[R | KSCMError]:
    """Read some files side by side. One that cannot be read gives its error."""

    def attempt(file: T) -> R | KSCMError:
        try:
            return read(file)
        except KSCMError as error:
            return error

    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(attempt, files))


def faults_error(faults: Mapping[str, object], things: str) -> KSCMError:
    """Make one error of the causes in many files, which are given by name."""
    return FileFaults(faults.items()).error(things)
