"""An adapted model as vectors whose inner products give its divergence from any other.

`local`:  D = ½‖z_a − z_b‖², term by term.
`bound`:  KL(a‖b) ≤ f(a)·g(b) − f(a)·g(a), so equation 22 is D = ½ (f_a − f_b)·(g_b − g_a).
"""

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.elementary import log
from kscm_dask.compute.jit import brief, compiled, inner
from kscm_dask.dthmm.parameters import HMM, MixtureArrays
from kscm_dask.dthmm.trees import expected_visits

REFERENCE_GRID = (31, 31)  # the bound is taken on one grid for all images, or it would measure their size
PRESENCE = 0.25  # the weight of a Gaussian's frequency beside its shift; much more costs accuracy on photos


LayoutArrays = tuple[Floats, Floats, Floats]  # usage, horizontal, vertical


@inner
def gaussian_shifts(adapted: MixtureArrays, reference: MixtureArrays, usage: Floats) -> Floats:
    """Compute how each Gaussian has moved, as (states · gaussians, 2·dims + 1).

    A row starts with z, half of whose squared length approaches that Gaussian's KL.
    After z comes the change in how often the Gaussian occurs; `usage` is that of each state, as a ratio.
    A pattern that the reference model fits exactly moves no Gaussian, and would otherwise go unseen.
    """
    (weights, means, variances), (priors, origins, units) = adapted, reference
    states, gaussians, dims = means.shape
    size = means.size
    mean, variance, origin, unit = (
        means.reshape(size),
        variances.reshape(size),
        origins.reshape(size),
        units.reshape(size),
    )
    moved, spread = np.empty(size, np.float32), np.empty(size, np.float32)
    for n in range(size):
        moved[n] = (mean[n] - origin[n]) / np.sqrt(unit[n])
        spread[n] = log(variance[n] / unit[n]) * np.float32(0.5**0.5)
    shifts = np.empty((states * gaussians, 2 * dims + 1), np.float32)
    for g in range(states * gaussians):
        left, right, first, second = shifts[g], shifts[g, dims:], moved[g * dims :], spread[g * dims :]
        for k in range(dims):
            left[k], right[k] = first[k], second[k]
        q, own = divmod(g, gaussians)
        shifts[g, -1] = PRESENCE * 2 * (np.sqrt(usage[q] * weights[q, own] / priors[q, own]) - 1)
    return shifts


@inner
def layout_shifts(adapted: LayoutArrays, reference: LayoutArrays) -> Floats:
    """Compute how neighbours' joint frequencies have moved. Half the row's square approaches their KL."""
    states = len(adapted[0])
    shifts = np.empty((2, states, states), np.float32)
    for q in range(states):
        for p in range(states):
            own, usual = adapted[0][q], reference[0][q]
            shifts[0, q, p] = 2 * (np.sqrt(own * adapted[1][q, p]) - np.sqrt(usual * reference[1][q, p]))
            shifts[1, q, p] = 2 * (np.sqrt(own * adapted[2][q, p]) - np.sqrt(usual * reference[2][q, p]))
    return shifts.reshape(1, -1)


@brief
def damp(shifts: Floats) -> Floats:
    """Divide each row by √(its length + 0.01), so that no Gaussian drowns the rest, then all to length 1."""
    rows, width = shifts.shape
    scales = np.empty(rows, np.float32)
    total = 1e-12
    for g in range(rows):
        row, energy = shifts[g], np.float32(0)
        for k in range(width):
            energy += row[k] * row[k]
        scales[g] = 1 / np.sqrt(np.sqrt(energy) + 0.01)
        total += energy * scales[g] * scales[g]
    vector = np.empty(rows * width, np.float32)
    for g in range(rows):
        row, target, scale = shifts[g], vector[g * width :], np.float32(scales[g] / np.sqrt(total))
        for k in range(width):
            target[k] = row[k] * scale
    return vector


@compiled
def _local_terms(
    mixtures: tuple[MixtureArrays, ...],
    origins: tuple[MixtureArrays, ...],
    layout: LayoutArrays,
    usual: LayoutArrays,
) -> list[Floats]:
    usage = np.empty(len(layout[0]), np.float32)
    for q in range(len(usage)):
        usage[q] = layout[0][q] / usual[0][q]
    cues = len(mixtures)
    return [
        damp(gaussian_shifts(mixtures[c], origins[c], usage) if c < cues else layout_shifts(layout, usual))
        for c in range(cues + 1)
    ]


def local_terms(adapted: HMM, reference: HMM) -> list[Floats]:
    """Compute a unit vector for each cue, then one for the layout."""
    layouts = [(each.usage, each.horizontal, each.vertical) for each in (adapted.layout, reference.layout)]
    return _local_terms(adapted.arrays(), reference.arrays(), *layouts)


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
