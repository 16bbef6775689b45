"""Array types, numba's options and cache, and the arithmetic that kernels share."""
