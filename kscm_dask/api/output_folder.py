"""Preparing a folder that a command fills with pictures."""

from collections.abc import Sequence

from kscm_dask.errors import KSCMError
from kscm_storage import locations, outputs


def prepare_folder(typed: str, inputs: Sequence[str], what: str, mark: str, always_mark: bool) -> None:
    """Refuse a folder in which `what` we write would mix with the images of the `inputs`.

    An empty folder gets the file `mark`, so that its pictures are skipped when a folder above it is read.
    Unless `always_mark`, that happens only if such a folder is among the inputs.
    """
    url = locations.locate(typed)
    if (is_folder := locations.is_folder(url)) is False:
        raise KSCMError(f"{typed} is a file; {what} need a folder")
    names = [entry.name for entry in locations.entries(url)] if is_folder else []
    own, *sources = (
        locations.join(str(locations.identity(locations.locate(each))), "") for each in (typed, *inputs)
    )
    is_inside = any(map(own.startswith, sources))
    if own in sources or (is_inside and names and mark not in names):
        raise KSCMError(f"in {typed} the {what} would mix with the images; choose a new folder")
    outputs.check_reach(typed, url)
    if not names and (always_mark or is_inside):
        outputs.write_bytes(locations.join(url, mark), b"")
