"""The file that `suggest` leaves beside its list, and that names the images from which it chose.

A list is edited, renamed and joined with others, and must stay `path,label`. So the file stands apart from
it, and is matched with a list by the images that both name.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import msgspec

from kscm_storage import locations, outputs
from kscm_storage.errors import KSCMError
from kscm_storage.file_names import is_list, mirrored, printable
from kscm_storage.listing import Source

SUFFIX = ".pool.json"


class PoolFile(msgspec.Struct, frozen=True, tag_field="kind", tag="kscm pool"):
    """What the file holds. Paths are written as in a list beside it."""

    suggested: list[str]
    images: list[tuple[str, str | None]]  # a random sample of the pool, each with its group
    share: Annotated[float, msgspec.Meta(gt=0, le=1)]  # that the sample is of the pool


@dataclass(frozen=True)
class FoundPool:
    """A pool file that belongs to some labelled images."""

    name: str
    sources: list[Source]
    share: float


def pool_beside(listed: str) -> str:
    """Name the pool file that goes with a list."""
    return listed.removesuffix(".csv") + SUFFIX


def check_target(listed: str) -> None:
    """Refuse a list whose pool file would replace someone else's file."""
    outputs.check_writable(pool_beside(listed), "pool file", lambda head: b'"kscm pool"' in head)


def save(listed: str, pool: PoolFile) -> None:
    """Write the pool file that goes with a list."""
    outputs.write_bytes(pool_beside(listed), msgspec.json.encode(pool))


def find_pools(places: Iterable[str], labelled: Sequence[Source]) -> Iterator[FoundPool]:
    """Find the pools from which labelled images were chosen, in the folders of the lists among `places`.

    A list's own pool file counts if any of its suggestions is labelled, and another file if most are.
    """
    lists = [locations.locate(typed) for typed in places if is_list(typed) and not locations.is_web(typed)]
    files = [
        url for folder in sorted({locations.split(url)[0] for url in lists}) for url in _files_in(folder)
    ]
    known = {locations.identity(source.url) for source in labelled} if files else set()
    for url in files:
        pool, (folder, name) = _read(url), locations.split(url)
        done = sum(locations.identity(locations.resolve(folder, path)) in known for path in pool.suggested)
        if done > (0 if url in map(pool_beside, lists) else len(pool.suggested) / 2):
            sources = [
                Source(locations.resolve(folder, path), path, mirrored(path), None, group)
                for path, group in pool.images
            ]
            yield FoundPool(printable(name), sources, pool.share)


def _files_in(folder: str) -> list[str]:
    with suppress(KSCMError):  # a list may be readable in a folder that is not
        return [
            locations.join(folder, name) for name, _ in locations.entries(folder) if name.endswith(SUFFIX)
        ]
    return []


def _read(url: str) -> PoolFile:
    try:
        return msgspec.json.decode(locations.read_bytes(url), type=PoolFile)
    except (KSCMError, ValueError) as error:
        raise KSCMError(
            f"{printable(url)} is no pool file that can be read ({error}); "
            "remove it, or name the images with `pool`"
        ) from error
