"""Comparing fingerprints, and finding those that match without comparing every pair."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Bools, Floats, Ints
from kscm_dask.compute.jit import compiled, inner
from kscm_dask.diagnostics.fingerprint import CELLS, SIDE, UNIT, Fingerprint, Fingerprints

_GRID = np.arange(CELLS).reshape(SIDE, SIDE)
# (8, CELLS): the order of the cells after each turn and flip. The first changes nothing.
ORIENTATIONS = np.array(
    [np.rot90(side, turn).ravel() for side in (_GRID, _GRID[:, ::-1]) for turn in range(4)]
)

# Distances are root mean squares, in units of the detail: unrelated pictures are about 1.4 apart.
ALIKE = 0.6
LEAST_STRENGTH = 0.06  # fainter detail is mostly the rounding of grey levels
UNSURE, COPY, OTHER_GRAIN, FLAWED = range(4)  # the last two are other shots
# A look-alike in a picture's own orientation, or another shot in any, is a sign of a fixed camera.
# A picture whose signs, with these weights, add up to CROWD has only exact copies.
ANY_SIZE, SAME_SIZE, SURELY_OTHER, CROWD = 1, 4, 16, 64
# So has one that differs from this many by a flaw or a slight shift. One alone may be a second scan.
OTHER_SHOTS = 2

WORDS, ROTATIONS = 2, 8  # each rotation of each 64-bit word is the key of one sorted table
REACH = 16  # rows of a table to look at on either side of a key
MOST_BITS_APART = 15
MOST_CANDIDATES = WORDS * ROTATIONS * 2 * REACH
BATCH = 1024

Keys = NDArray[np.uint64]


@inner
def _tolerance(a: Fingerprint, b: Fingerprint) -> float:
    """Return the greatest distance at which two pictures count as copies.

    Copying changes faint or small pictures most, while pictures of little variety meet by chance.
    """
    strength, side = min(a.strength, b.strength), min(a.height, a.width, b.height, b.width)
    if not strength >= LEAST_STRENGTH:
        return 0.0
    resampling = 0.0 if _same_size(a, b) else 6 / side
    return float(min(0.2 + 0.5 / strength + resampling, 0.03 * min(a.variety, b.variety), ALIKE))


@inner
def _same_size(a: Fingerprint, b: Fingerprint) -> bool:
    return bool(
        (a.height == b.height and a.width == b.width) or (a.height == b.width and a.width == b.height)
    )


@inner
def _judge(a: Fingerprint, b: Fingerprint, order: Ints, distance: float) -> int:
    """Say whether look-alikes are copies. Cell `order[i]` of `a` lies on cell `i` of `b`."""
    if _same_size(a, b):
        peak, total, agreeing = np.int64(0), np.int64(0), 0
        for cell in range(CELLS):
            own = order[cell]
            difference = abs(np.int64(a.detail[own]) - np.int64(b.detail[cell]))
            peak, total = max(peak, difference), total + difference
            signs = (a.grain_signs[own >> 3] >> (own & 7)) ^ (b.grain_signs[cell >> 3] >> (cell & 7))
            agreeing += 1 - (signs & 1)
        # Copying changes a picture all over, and a defect in one spot. So does a gain that clips highlights.
        gain = max(a.strength, b.strength) / min(a.strength, b.strength)
        if peak > 0.25 * UNIT and peak > 14 * gain**4 * (total / CELLS + 0.01 * UNIT):
            return FLAWED
        # A copy keeps the grain or loses it; another exposure has as much, but its own.
        weaker, stronger = min(a.grain, b.grain), max(a.grain, b.grain)
        if weaker > 1.2 and stronger < 1.3 * weaker and agreeing < 0.62 * CELLS:
            return OTHER_GRAIN
    return COPY if distance < _tolerance(a, b) else UNSURE


@inner
def _is_shifted(a: Fingerprint, b: Fingerprint) -> bool:
    """Tell whether a slight shift explains a good part of the difference between pictures of one size."""
    if not _same_size(a, b):
        return False
    explained, total = 0.0, 1e-9
    for step in (1, SIDE):  # across and down
        along, slopes = 0.0, 1e-9
        for row in range(1, SIDE - 1):
            for cell in range(row * SIDE + 1, (row + 1) * SIDE - 1):
                slope = np.float64(a.detail[cell + step]) - np.float64(a.detail[cell - step])
                slope += np.float64(b.detail[cell + step]) - np.float64(b.detail[cell - step])
                difference = np.float64(a.detail[cell]) - np.float64(b.detail[cell])
                along, slopes, total = (
                    along + slope * difference,
                    slopes + slope**2,
                    total + difference**2 / 2,
                )
        explained += along**2 / slopes
    return explained > 0.3 * total and explained > CELLS * (0.015 * UNIT) ** 2


@inner
def _distance(detail: Ints, other: Ints) -> float:
    total = np.int32(0)
    for cell in range(CELLS):
        difference = np.int32(detail[cell]) - np.int32(other[cell])
        total = np.int32(total + difference * difference)
    return float(np.sqrt(total / CELLS) / UNIT)


@inner
def _few_bits(word: np.uint64) -> bool:
    count = 0
    while word:  # compiles to one instruction
        word &= word - np.uint64(1)
        count += 1
    return count <= MOST_BITS_APART


@inner
def _candidates(keys: Keys, places: Ints, tables: Keys, rows: Ints, seen: Bools, out: Ints) -> int:
    """Write each stored row whose key is close to the query's in some table, once. Returns their count."""
    count = 0
    for table in range(len(tables)):
        for place in range(max(places[table] - REACH, 0), min(places[table] + REACH, len(seen))):
            if _few_bits(keys[table] ^ tables[table, place]) and not seen[rows[table, place]]:
                seen[rows[table, place]], out[count] = True, rows[table, place]
                count += 1
    for index in range(count):
        seen[out[index]] = False
    return count


@compiled
def _match(
    queries: Fingerprints,
    keys: Keys,
    places: Ints,
    stored: Fingerprints,
    tables: Keys,
    rows: Ints,
    crowded: Bools,
    pairs: Ints,
    distances: Floats,
) -> int:
    """Fill in `crowded`, and the pairs (query, stored row) of copies. Returns the count of pairs."""
    seen, candidates = np.zeros(len(stored), np.bool_), np.empty(MOST_CANDIDATES, np.int64)
    turned, found = np.empty((8, CELLS), np.int8), 0
    for query in range(len(queries)):
        a, first, crowding, other_shots = queries[query], found, 0, 0
        for turn in range(8):
            for cell in range(CELLS):
                turned[turn, cell] = a.detail[ORIENTATIONS[turn, cell]]
        for index in range(_candidates(keys[query], places[query], tables, rows, seen, candidates)):
            b = stored[candidates[index]]
            best, least, upright = 0, ALIKE, False
            for turn in range(8):
                distance = _distance(turned[turn], b.detail)
                upright |= turn == 0 and distance < ALIKE
                if distance < least:
                    best, least = turn, distance
            if least >= ALIKE:
                continue
            verdict = _judge(a, b, ORIENTATIONS[best], least)
            if verdict == COPY:
                pairs[found, 0], pairs[found, 1], distances[found] = query, candidates[index], least
                found += 1
            other_shots += upright and (verdict == FLAWED or _is_shifted(a, b))
            if verdict in (OTHER_GRAIN, FLAWED):
                crowding += SURELY_OTHER if upright else SAME_SIZE
            elif upright and a.digest != b.digest:
                crowding += SAME_SIZE if _same_size(a, b) else ANY_SIZE
            if crowding >= CROWD or other_shots >= OTHER_SHOTS:
                crowded[query], found = True, first
                break
    return found


@cache
def _hyperplanes() -> Floats:
    """Draw random directions (CELLS, 8 × WORDS × 64), each in all eight orientations."""
    planes = 2 * np.random.default_rng(0).integers(2, size=(CELLS, WORDS * 64)) - 1
    return np.hstack(planes[ORIENTATIONS]).astype(np.float32)


def _keys(prints: Fingerprints) -> Keys:
    """Compute locality-sensitive keys (prints, tables), which a turn or a flip does not change.

    A bit tells the side of a hyperplane, and a key is the least over the orientations.
    """
    # Sums of small integers are exact, so a key does not depend on the batch.
    sides = prints["detail"].astype(np.float32) @ _hyperplanes() > 0
    words = np.packbits(sides).view(np.uint64).reshape(len(prints), 8, WORDS).transpose(1, 0, 2).copy()
    rotated = (words << shift | words >> (64 - shift) for shift in range(0, 64, 64 // ROTATIONS))
    return np.hstack([each.min(axis=0) for each in rotated])


class Index:
    """Stored fingerprints, sorted by several keys so that copies lie close together in some table."""

    def __init__(self, stored: Fingerprints) -> None:
        self.stored = stored
        self.keys = np.vstack(
            [_keys(stored[start : start + BATCH]) for start in range(0, len(stored), BATCH)]
        )
        self.rows = np.array([np.argsort(keys, kind="stable") for keys in self.keys.T], np.int32)
        self.tables = np.array([keys[rows] for keys, rows in zip(self.keys.T, self.rows, strict=True)])

    def match(self, queries: Fingerprints) -> tuple[Ints, Floats, Bools]:
        """Find the stored copies of each query.

        Returns
        -------
        pairs : (pairs, 2)
            A query's row and a stored row.
        distances : (pairs,)
        crowded : (queries,)
            Whether so many stored pictures look like the query that its copies cannot be told from them.
            Such a query has no pairs.
        """
        pairs, distances, crowded = zip(*self._match_batches(queries), strict=True)
        return np.concatenate(pairs), np.concatenate(distances), np.concatenate(crowded)

    def _match_batches(self, queries: Fingerprints) -> Iterator[tuple[Ints, Floats, Bools]]:
        room = min(len(queries), BATCH) * MOST_CANDIDATES
        pairs, distances = np.empty((room, 2), np.int32), np.empty(room, np.float32)
        for start in range(0, len(queries), BATCH):
            batch = queries[start : start + BATCH]
            keys = self.keys[start : start + BATCH] if queries is self.stored else _keys(batch)
            places = np.column_stack(list(map(np.searchsorted, self.tables, keys.T, strict=True)))
            crowded = np.zeros(len(batch), bool)
            found = _match(
                batch, keys, places, self.stored, self.tables, self.rows, crowded, pairs, distances
            )
            yield pairs[:found] + np.array([start, 0], np.int32), distances[:found].copy(), crowded
