"""The second process that compiles during a first run."""

import subprocess
import sys

NEW_SIGNATURES = """
import numpy as np, kscm_dask
from kscm_dask.compute.jit import _sources
from kscm_dask.runtime.rehearsal import rehearse

def signatures():
    return {(kernel.__name__, each) for kernel in _sources for each in getattr(kernel, "signatures", ())}

rehearse()
rehearsed = signatures()
kscm_dask.pairwise_divergence(list(np.random.default_rng(0).integers(0, 255, (3, 32, 32, 3), np.uint8)))
later = {name for name, _ in signatures() - rehearsed}
print(len(rehearsed), *sorted(later & {name for name, _ in rehearsed}))
"""


def test_a_default_run_needs_the_rehearsed_kernels_for_no_other_types():
    count, *again = subprocess.check_output([sys.executable, "-c", NEW_SIGNATURES], text=True).split()
    assert int(count) >= 12
    assert again == ["_quantise_all"]  # which also packs the directions, one term at a time
