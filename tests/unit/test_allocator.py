"""Work arrays are not faulted in again and again in a process that Dask's nanny has started."""

import os
import subprocess
import sys

COUNT_FAULTS = """
import resource
from kscm_dask.runtime.allocator import keeping_freed_memory

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        b"x" * 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

with keeping_freed_memory():
    during = faults()
print(during, faults())
"""


def test_freed_memory_is_kept_only_during_the_block():
    environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    during, after = map(
        int, subprocess.check_output([sys.executable, "-c", COUNT_FAULTS], env=environment).split()
    )
    assert 10 * during < after
