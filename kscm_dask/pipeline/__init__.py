"""The stages of a run, as Dask graphs over the workspace."""
