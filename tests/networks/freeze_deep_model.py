"""Write deep-format-2.kscm: a model of the deep preset's cues. Run this file with the release of format 2."""

from pathlib import Path

import numpy as np

FROZEN = Path(__file__).with_name("deep-format-2.kscm")


def seeded_images():
    """Four images that are smaller than their working size. RandomState's numbers never change."""
    random = np.random.RandomState(0)
    coarse = random.randint(0, 200, (4, 6, 6, 3)).repeat(16, 1).repeat(16, 2)
    return list((coarse + random.randint(0, 56, coarse.shape)).astype(np.uint8))


if __name__ == "__main__":
    from kscm_dask import KSCMClassifier

    KSCMClassifier(cues=["summary"]).fit(seeded_images(), ["a", "b"] * 2).save(FROZEN)
