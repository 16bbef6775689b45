"""Cholesky factors and their inverses, in blocks that many cores share.

The blocks are fixed, so unlike with the threads of LAPACK, rounding does not depend on the number of cores.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from itertools import combinations_with_replacement

import numpy as np
from numba.extending import get_cython_function_address

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.batching import Mapper

BLOCK = 384  # rows


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _in_place(name: str, flags: list[bytes], matrix: Floats) -> None:
    """Call LAPACK without the GIL, which SciPy's own wrappers hold throughout. It sees the transpose."""
    assert matrix.dtype == np.float64 and matrix.flags.c_contiguous
    size, status = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    _routine(name, len(flags) + 4)(*flags, size, matrix.ctypes.data, size, ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError("the matrix is not positive definite")


def _blocks(matrix: Floats) -> list[slice]:
    size = BLOCK if len(matrix) > 3 * BLOCK else len(matrix)  # a small matrix is quicker in one piece
    return [slice(start, start + size) for start in range(0, len(matrix), size)]


def factorise(matrix: Floats, mapper: Mapper = map) -> list[Floats]:
    """Overwrite the lower triangle of a symmetric matrix with L, where LLᵀ is the matrix.

    Returns the inverses of L's diagonal blocks. Raises LinAlgError unless the matrix is positive definite.
    """

    def divide(own: slice, rows: slice) -> None:
        matrix[rows, own] = matrix[rows, own] @ inverses[-1].T

    def subtract(own: slice, pair: tuple[slice, slice]) -> None:
        columns, rows = pair
        matrix[rows, columns] -= matrix[rows, own] @ matrix[columns, own].T

    blocks, inverses = _blocks(matrix), []
    for at, own in enumerate(blocks):
        _in_place("dpotrf", [b"U"], corner := matrix[own, own].copy())
        matrix[own, own] = corner = np.tril(corner)
        _in_place("dtrtri", [b"U", b"N"], corner)
        inverses.append(corner)
        list(mapper(partial(divide, own), blocks[at + 1 :]))
        list(mapper(partial(subtract, own), combinations_with_replacement(blocks[at + 1 :], 2)))
    return inverses


def inverse_factor(matrix: Floats, mapper: Mapper = map) -> Floats:
    """Compute L⁻¹, where LLᵀ is a symmetric matrix, in that matrix's memory. Raises as `factorise` does."""
    blocks, inverses = _blocks(matrix), factorise(matrix, mapper)

    def substitute(at: int) -> None:
        """Solve for one block column. It goes above the diagonal, as the others still need L."""
        own = blocks[at]
        matrix[own, own] = inverses[at].T
        for later, inverse in zip(blocks[at + 1 :], inverses[at + 1 :], strict=True):
            known = slice(own.start, later.start)
            matrix[own, later] = matrix[own, known] @ matrix[later, known].T @ -inverse.T

    list(mapper(substitute, range(len(blocks))))
    for own in blocks:
        matrix[own, : own.start] = 0
    return matrix.T
