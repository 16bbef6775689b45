"""The distributed stages, from checking images to applying a model."""
