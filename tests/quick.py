"""Less work for each training, for the many examples that train on the demo with default settings."""


def train_quickly(patch):
    """Keep small images at their size, and learn from fewer copies and sampled images."""
    patch.setattr("kscm_dask.images.framing.MOST_ENLARGEMENT", 1)
    patch.setattr("kscm_dask.pipeline.degraded.COPIES_AN_IMAGE", 1)
    patch.setattr("kscm_dask.pipeline.reference.SAMPLE", 40)
    patch.setattr("kscm_dask.pipeline.reference.K_MEANS_BLOCKS", 2000)
