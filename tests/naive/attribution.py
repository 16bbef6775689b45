"""An image's moments without one window, from real turns and mirror images, block by block."""

import numpy as np

from kscm_dask.dthmm.inference import EStep


def moments_without(reference, temper, pixels, window, symmetry):
    totals = [0.0] * len(reference.group.cues)
    for turn in range(4 if symmetry == "full" else 1):
        for direction in (1,) if symmetry == "none" else (1, -1):
            seen = np.ascontiguousarray(np.rot90(pixels, turn)[:, ::direction])
            features = reference.group.features(seen, {})
            view = EStep(reference.model.unfolded(), temper).views(features)[0]
            for block, inside in enumerate(np.rot90(window, turn)[:, ::direction].ravel()):
                for cue, grid in enumerate(features):
                    x = grid.reshape(len(grid), -1)[:, block].astype(float)
                    totals[cue] += (not inside) * np.outer(
                        view.responsibilities[cue][:, block], [*x, *x**2, 1]
                    )
    return totals
