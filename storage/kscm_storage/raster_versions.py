"""Telling whether a raster has changed, without reading it. A VRT or an OME-Zarr image has many files."""

import uuid
from collections.abc import Hashable, Iterator
from xml.etree import ElementTree

from kscm_storage import locations, records, urls
from kscm_storage.disk import files_below


def raster_version(url: str) -> str:
    """Hash the sizes and times of all of a raster's files. If one has none, each call gives a new value."""
    versions = list(_versions(url, set()))
    return uuid.uuid4().hex if None in versions else records.fingerprint(list(map(str, versions)))


def _versions(url: str, seen: set[str]) -> Iterator[Hashable]:
    if url in seen:  # each band of a VRT names its sources again
        return
    seen.add(url)
    if (own := locations.version(url)) is None:
        # A web server gives no times.
        files = {} if urls.is_web(url) else files_below(url, follow_links=True)
        yield tuple(sorted(files.items())) or None
        return
    yield own
    if url.lower().endswith(".vrt"):
        for source in _sources(url):
            yield from [None] if source is None else _versions(source, seen)


def _sources(url: str) -> Iterator[str | None]:
    """List the files that a VRT names. None stands for one that only GDAL can find."""
    try:
        root = ElementTree.fromstring(locations.read_bytes(url))
    except ElementTree.ParseError:  # GDAL accepts more than XML does
        yield None
        return
    for element in root.iter():
        if element.tag in ("SourceFilename", "SourceDataset") and (name := element.text):
            if element.get("relativeToVRT") == "1":
                yield urls.join(urls.split(url)[0], name)
            else:
                yield None if urls.is_url(name) else name
