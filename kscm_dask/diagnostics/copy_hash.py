"""Finding re-saved, resized, mirrored and turned copies by a perceptual hash, cheaply enough for every run.

Pictures that a false match would join are left out: those with too little detail of their own, and those
among many look-alikes, such as the shots of a fixed camera. Cropped copies are left to `copies`.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Bools, Ints, Pixels
from kscm_dask.diagnostics.fingerprint import FINGERPRINT, Fingerprints, fingerprint
from kscm_dask.diagnostics.fingerprint_search import Index
from kscm_dask.images.resize import shown

HASH_BYTES: int = FINGERPRINT.itemsize
LEAST_SIDE = 12  # pixels

Hashes = NDArray[np.uint8]  # (images, HASH_BYTES)


class Copies(NamedTuple):
    """What the search of a set's hashes finds."""

    pairs: Ints  # (pairs, 2) rows of copies, the lesser first: n - 1 pairs join each set of n
    among_look_alikes: Bools  # (images,) one of a fixed camera's shots, or of many that look as alike


def copy_hash(pixels: Pixels) -> NDArray[np.uint8]:
    """Compute a picture's perceptual hash.

    Parameters
    ----------
    pixels : (height, width) or (height, width, 3)
        Grey or RGB.

    Returns
    -------
    (HASH_BYTES,)
        All zeros, which match nothing, if the picture is tiny, smooth, periodic or a flat shape.
    """
    record, pixels = np.zeros(HASH_BYTES, np.uint8), shown(pixels)
    if min(pixels.shape[:2]) < LEAST_SIDE:
        return record
    # A fresh array always has one layout, so the kernel compiles once.
    grey = (
        pixels.copy() if pixels.ndim == 2 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)
    )
    return record if fingerprint(grey, record) else np.zeros_like(record)


def _distinct(hashes: Hashes) -> tuple[Fingerprints, Ints]:
    """Return the distinct fingerprints but the blank one, in sorted order, and the first row of each."""
    records = np.ascontiguousarray(hashes).view(f"V{HASH_BYTES}").ravel()
    distinct, rows = np.unique(records, return_index=True)
    prints = distinct.view(FINGERPRINT)
    blank = len(prints) > 0 and not any(prints[0].tobytes())
    return prints[int(blank) :], rows[int(blank) :]


def _digests(hashes: Hashes) -> np.ndarray:
    return np.ascontiguousarray(hashes).view(FINGERPRINT)["digest"].ravel()


def _exact_originals(queries: Hashes, stored: Hashes) -> Ints:
    """Return for each query the first stored row with the same pixels in any orientation, or -1."""
    wanted = _digests(queries)
    digests, rows = np.unique(_digests(stored), return_index=True)
    places = np.searchsorted(digests, wanted).clip(max=len(digests) - 1)
    return np.where((digests[places] == wanted) & (wanted != 0), rows[places], -1)


def find_copies(hashes: Hashes) -> Copies:
    """Find the sets of copies among pictures.

    Parameters
    ----------
    hashes : (images, HASH_BYTES)
        From `copy_hash`.

    Returns
    -------
    Copies
        The sets do not depend on the order of the rows.
    """
    prints, rows = _distinct(hashes)
    if not len(prints):
        return Copies(np.empty((0, 2), np.intp), np.zeros(len(hashes), bool))
    near, distances, crowded = Index(prints).match(prints)
    sure = ~crowded[near[:, 1]] & (near[:, 0] != near[:, 1])
    originals = _exact_originals(hashes, hashes)
    repeats = np.flatnonzero((originals >= 0) & (originals != np.arange(len(hashes))))
    pairs = np.vstack([rows[near[sure]], np.column_stack([originals[repeats], repeats])])
    weights = 1 + np.concatenate([distances[sure], np.zeros(len(repeats))])  # 0 would mean no edge
    from scipy.sparse import coo_array  # predicting never gets here, and need not wait for these
    from scipy.sparse.csgraph import minimum_spanning_tree

    forest = minimum_spanning_tree(coo_array((weights, pairs.T.astype(np.int32)), shape=(len(hashes),) * 2))
    return Copies(
        np.sort(np.column_stack(forest.nonzero()).astype(np.intp), axis=1),
        np.isin(_digests(hashes), prints["digest"][crowded]),
    )


def find_originals(queries: Hashes, stored: Hashes) -> Ints:
    """Look pictures up among stored ones. Every call indexes `stored`, so pass many queries at a time.

    Parameters
    ----------
    queries, stored : (images, HASH_BYTES)
        From `copy_hash`.

    Returns
    -------
    (queries,)
        The row of the closest stored picture of which the query is a copy, or -1. No query affects another.
    """
    prints, rows = _distinct(stored)
    if not len(queries) or not len(prints):
        return np.full(len(queries), -1, np.intp)
    index = Index(prints)
    near, distances, _ = index.match(queries.copy().view(FINGERPRINT).ravel())
    originals = np.full(len(queries), -1, np.intp)
    if len(near):
        matched, which = np.unique(near[:, 1], return_inverse=True)
        _, _, crowded = index.match(prints[matched])
        order = np.argsort(distances, kind="stable")
        near = near[order[~crowded[which[order]]]]
        found, closest = np.unique(near[:, 0], return_index=True)
        originals[found] = rows[near[closest, 1]]
    exact = _exact_originals(queries, stored)
    return np.where(exact >= 0, exact, originals)
