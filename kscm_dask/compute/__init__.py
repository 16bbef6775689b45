"""Array types, numba's options, and the arithmetic that kernels share."""
