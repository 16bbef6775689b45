"""An adapted model as vectors whose inner products give its divergence from any other.

`local`:  D = ½‖z_a − z_b‖², term by term.
`bound`:  KL(a‖b) ≤ f(a)·g(b) − f(a)·g(a), so equation 22 is D = ½ (f_a − f_b)·(g_b − g_a).
"""

import numpy as np

from kscm_dask.arrays import Floats, brief
from kscm_dask.dthmm.parameters import HMM, Layout, Mixture
from kscm_dask.dthmm.trees import expected_visits

REFERENCE_GRID = (31, 31)  # the bound is taken on one grid for all images, or it would measure their size
PRESENCE = 0.25  # the weight of a Gaussian's frequency beside its shift; much more costs accuracy on photos


@brief
def _log(x: np.float32) -> np.float32:
    """To 1e-7, in a form that vectorises: x = m·2ᵉ with m near 1, and log m = 2·artanh((m − 1)/(m + 1))."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23  # the constant is √½
    m = np.int32(bits - (exponent << 23)).view(np.float32)
    t = (m - np.float32(1)) / (m + np.float32(1))
    series = np.float32(2) + t * t * (
        np.float32(2 / 3) + t * t * (np.float32(2 / 5) + t * t * np.float32(2 / 7))
    )
    return np.float32(t * series + np.float32(exponent) * np.float32(0.69314718))


@brief
def _shifts(means: Floats, variances: Floats, origins: Floats, units: Floats, frequencies: Floats) -> Floats:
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
        spread[n] = _log(variance[n] / unit[n]) * np.float32(0.5**0.5)
    shifts = np.empty((states * gaussians, 2 * dims + 1), np.float32)
    for g in range(states * gaussians):
        left, right, first, second = shifts[g], shifts[g, dims:], moved[g * dims :], spread[g * dims :]
        for k in range(dims):
            left[k], right[k] = first[k], second[k]
        shifts[g, -1] = PRESENCE * 2 * (np.sqrt(frequencies[g // gaussians, g % gaussians]) - 1)
    return shifts


def gaussian_shifts(adapted: Mixture, reference: Mixture, usage: Floats) -> Floats:
    """(states · gaussians, 2·dims + 1). Half the squared length of z approaches that Gaussian's KL.

    After z comes the change in how often the Gaussian occurs; `usage` is that of each state, as a ratio.
    A pattern that the reference model fits exactly moves no Gaussian, and would otherwise go unseen.
    """
    frequencies = usage[:, None] * adapted.weights / reference.weights
    return _shifts(adapted.means, adapted.variances, reference.means, reference.variances, frequencies)


def layout_shifts(adapted: Layout, reference: Layout) -> Floats:
    """(2, states²). Half a row's squared length approaches the KL of the joint frequencies of neighbours."""

    def roots(layout: Layout) -> Floats:
        return np.asarray(np.sqrt(layout.usage[:, None] * np.stack([layout.horizontal, layout.vertical])))

    return 2 * (roots(adapted) - roots(reference)).reshape(2, -1)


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


def local_terms(adapted: HMM, reference: HMM) -> list[Floats]:
    """A unit vector for each cue, then one for the layout."""
    usage = adapted.layout.usage / reference.layout.usage
    shifts = [
        gaussian_shifts(*pair, usage) for pair in zip(adapted.mixtures, reference.mixtures, strict=True)
    ]
    return [damp(term) for term in [*shifts, layout_shifts(adapted.layout, reference.layout).reshape(1, -1)]]


def bound_factors(
    model: HMM, reference: HMM, grid: tuple[int, int] = REFERENCE_GRID
) -> tuple[Floats, Floats]:
    """f and g of equations 10 to 21, per block of the grid.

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
