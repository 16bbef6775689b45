"""Cholesky factors without the GIL. SciPy's own wrappers of these routines hold it throughout."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

from kscm_dask.compute.arrays import Floats


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _in_place(name: str, flags: list[bytes], matrix: Floats) -> bool:
    assert matrix.dtype == np.float64 and matrix.flags.c_contiguous
    size, status = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    _routine(name, len(flags) + 4)(*flags, size, matrix.ctypes.data, size, ctypes.byref(status))
    return status.value == 0


def factorise(matrix: Floats) -> bool:
    """Overwrite the lower triangle of a symmetric matrix with L, where LLᵀ is the matrix.

    Returns False if the matrix is not positive definite.
    """
    return _in_place("dpotrf", [b"U"], matrix)  # LAPACK sees the transpose


def invert_lower(matrix: Floats) -> None:
    """Overwrite a lower triangle with its inverse, and the rest of the matrix with zeros."""
    _in_place("dtrtri", [b"U", b"N"], matrix)
    np.copyto(matrix, 0, where=~np.tri(len(matrix), dtype=bool))
