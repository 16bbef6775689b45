"""Where tasks run and their results are kept: threads, Dask clusters and the workspace."""
