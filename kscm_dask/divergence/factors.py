"""An adapted model as vectors whose inner products give its divergence from any other.

`local`:  D = ½‖z_a − z_b‖², term by term.
`bound`:  KL(a‖b) ≤ f(a)·g(b) − f(a)·g(a), so equation 22 is D = ½ (f_a − f_b)·(g_b − g_a).
"""

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.elementary import log
from kscm_dask.compute.jit import brief, compiled
from kscm_dask.compute.lanes import WIDTH, load_part, splat, sqrt, store_part, total
from kscm_dask.dthmm.parameters import HMM, MixtureArrays
from kscm_dask.dthmm.trees import expected_visits

REFERENCE_GRID = (31, 31)  # the bound is taken on one grid for all images, or it would measure their size
PRESENCE = 0.25  # the weight of a Gaussian's frequency beside its shift; much more costs accuracy on photos

LayoutArrays = tuple[Floats, Floats, Floats]  # usage, horizontal, vertical


@compiled
def _fill_shifts(
    mixtures: tuple[MixtureArrays, ...],
    reference: tuple[MixtureArrays, ...],
    layout: LayoutArrays,
    usual: LayoutArrays,
    parts: tuple[Floats, ...],
) -> None:
    states = len(layout[0])
    for cue in range(len(mixtures)):
        (weights, means, variances), (priors, origins, units) = mixtures[cue], reference[cue]
        (_, gaussians, dims), shifts = means.shape, parts[cue]
        for q in range(states):
            for g in range(gaussians):
                start = (q * gaussians + g) * (2 * dims + 1)
                for k in range(0, dims, WIDTH):
                    at, left = (q, g, k), dims - k
                    unit = load_part(units, at, left)
                    moved = (load_part(means, at, left) - load_part(origins, at, left)) / sqrt(unit)
                    spread = log(load_part(variances, at, left) / unit) * 0.5**0.5
                    store_part(shifts, (start + k,), moved, left)
                    store_part(shifts, (start + dims + k,), spread, left)
                frequency = layout[0][q] * weights[q, g] / (usual[0][q] * priors[q, g])
                shifts[start + 2 * dims] = PRESENCE * 2 * (np.sqrt(frequency) - 1)
    shifts = parts[len(mixtures)]
    for n in range(2 * states * states):
        q, p = n // states % states, n % states
        own, other = (layout[1], usual[1]) if n < states * states else (layout[2], usual[2])
        shifts[n] = 2 * (np.sqrt(layout[0][q] * own[q, p]) - np.sqrt(usual[0][q] * other[q, p]))


def local_shifts(adapted: HMM, reference: HMM) -> tuple[list[Floats], list[int]]:
    """Compute how each cue's Gaussians have moved, then the layout. Also returns the length of their rows.

    A cue's flat array has a row for each Gaussian. It starts with z, half of whose squared length approaches
    that Gaussian's KL. After z comes the change in how often the Gaussian occurs: a pattern that the
    reference model fits exactly moves no Gaussian, and would otherwise go unseen.

    The layout has one row, for the joint frequencies of neighbours, and half its square approaches their KL.
    """
    origins, own, usual = reference.arrays(), adapted.layout, reference.layout
    parts = [np.empty(2 * means.size + weights.size, np.float32) for weights, means, _ in origins]
    parts.append(np.empty(2 * usual.horizontal.size, np.float32))
    layouts = (own.usage, own.horizontal, own.vertical), (usual.usage, usual.horizontal, usual.vertical)
    _fill_shifts(adapted.arrays(), origins, *layouts, tuple(parts))
    return parts, [*[2 * means.shape[2] + 1 for _, means, _ in origins], len(parts[-1])]


@brief
def damp(shifts: Floats, width: int) -> None:
    """Divide each row of a flat array by √(its length + 0.01), then all to length 1.

    The first step keeps any one Gaussian from drowning the rest.
    """
    scales, whole = np.empty(len(shifts) // width, np.float32), 1e-12
    for row in range(len(scales)):
        squares = splat(0)
        for k in range(0, width, WIDTH):
            x = load_part(shifts, (row * width + k,), width - k)
            squares += x * x
        energy = total(squares, WIDTH)
        scales[row] = 1 / np.sqrt(np.sqrt(energy) + np.float32(0.01))
        whole += energy * scales[row] * scales[row]
    for row in range(len(scales)):
        scale = np.float32(scales[row] / np.sqrt(whole))
        for k in range(width):
            shifts[np.uint64(row * width + k)] *= scale


def damped(row: Floats) -> Floats:
    """Return a copy of a single row, scaled as `damp` does."""
    vector = row.astype(np.float32).ravel()
    damp(vector, len(vector))
    return vector


def local_terms(adapted: HMM, reference: HMM) -> list[Floats]:
    """Compute a unit vector for each cue, then one for the layout."""
    parts, widths = local_shifts(adapted, reference)
    for part, width in zip(parts, widths, strict=True):
        damp(part, width)
    return parts


def bound_factors(
    model: HMM, reference: HMM, grid: tuple[int, int] = REFERENCE_GRID
) -> tuple[Floats, Floats]:
    """Compute f and g of equations 10 to 21, per block of the grid.

    Adding a constant to either leaves D unchanged. Both are taken relative to the reference model, which
    keeps the cancellation in float32 small.
    """
    f, g = _uncentred_factors(model, reference, grid)
    f_origin, g_origin = _uncentred_factors(reference, reference, grid)
    return (f - f_origin).astype(np.float32), (g - g_origin).astype(np.float32)


def _uncentred_factors(model: HMM, reference: HMM, grid: tuple[int, int]) -> tuple[Floats, Floats]:
    layout = model.layout
    blocks, across, down = expected_visits(layout, *grid)
    pairs = [
        (layout.initial, -np.log(layout.initial)),
        (across[:, None] * layout.horizontal, -np.log(layout.horizontal)),
        (down[:, None] * layout.vertical, -np.log(layout.vertical)),
    ]
    for mixture, origin in zip(model.mixtures, reference.mixtures, strict=True):
        mean = (mixture.means - origin.means) / np.sqrt(origin.variances, dtype=np.float64)
        variance = mixture.variances / origin.variances.astype(np.float64)
        mass = blocks[:, None] * mixture.weights
        # E_a[−log N_b] = ½ Σ (σ_a² + μ_a²)/σ_b² − 2 μ_a μ_b/σ_b² + μ_b²/σ_b² + log σ_b²  (equation 18)
        pairs += [
            (mass, 0.5 * np.sum(mean**2 / variance + np.log(variance), axis=2) - np.log(mixture.weights)),
            (mass[..., None] * (variance + mean**2), 0.5 / variance),
            (mass[..., None] * mean, -mean / variance),
        ]
    f, g = (
        np.concatenate([part.ravel() for part in side], dtype=np.float64) for side in zip(*pairs, strict=True)
    )
    return f / (grid[0] * grid[1]), g
